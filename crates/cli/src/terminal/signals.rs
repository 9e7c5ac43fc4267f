//! Requests to stop.

use tokio::signal::unix::{Signal, SignalKind, signal};

/// Ctrl-C stops the work in hand. The other two ask the process to exit as well.
pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
    hangup: Signal,
    pub must_exit: bool,
}

impl Signals {
    /// From now on, these signals no longer kill the process.
    pub fn listen() -> std::io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hangup: signal(SignalKind::hangup())?,
            must_exit: false,
        })
    }

    pub async fn next(&mut self) {
        self.must_exit |= tokio::select! {
            _ = self.interrupt.recv() => false,
            _ = self.terminate.recv() => true,
            _ = self.hangup.recv() => true,
        };
    }

    /// Drives `work` to its end. A signal calls `stop`, which should hasten that.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>, stop: impl Fn()) -> T {
        let mut work = std::pin::pin!(work);
        loop {
            tokio::select! {
                output = &mut work => return output,
                () = self.next() => stop(),
            }
        }
    }
}
