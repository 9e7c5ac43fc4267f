//! A real pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::pty::{Winsize, openpty};

/// A command whose controlling terminal this is. It is killed when this is dropped.
pub struct Terminal {
    child: Child,
    keyboard: File,
    screen: Arc<Mutex<Vec<u8>>>,
    /// How much of the screen [`Terminal::expect`] has passed.
    passed: usize,
}

impl Terminal {
    /// Starts `command` on a terminal of 120 columns.
    pub fn spawn(mut command: Command) -> Self {
        let size = Winsize { ws_row: 40, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 };
        let pty = openpty(&size, None).expect("a pseudo-terminal");
        for end in [&pty.master, &pty.slave] {
            fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).unwrap();
        }
        let end = || pty.slave.try_clone().unwrap();
        command.env("TERM", "xterm").stdin(end()).stdout(end()).stderr(end());
        #[expect(unsafe_code, reason = "only the child itself can take a controlling terminal")]
        // SAFETY: both system calls are async-signal-safe, and nothing is allocated.
        unsafe {
            command.pre_exec(|| {
                nix::unistd::setsid()?;
                nix::errno::Errno::result(nix::libc::ioctl(0, nix::libc::TIOCSCTTY as _, 0))?;
                Ok(())
            });
        }
        let child = crate::world::spawn(&mut command);
        let keyboard = File::from(pty.master);
        let screen = Arc::<Mutex<Vec<u8>>>::default();
        let (mut output, shown) = (keyboard.try_clone().unwrap(), screen.clone());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = output.read(&mut buffer) {
                shown.lock().unwrap().extend(&buffer[..count]);
            }
        });
        Self { child, keyboard, screen, passed: 0 }
    }

    /// Waits until `text` is written, after whatever was expected last.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> &mut Self {
        let mut deadline = Instant::now() + crate::PATIENCE;
        loop {
            let screen = self.output();
            if let Some(at) = screen[self.passed..].find(text) {
                self.passed += at + text.len();
                return self;
            }
            assert!(Instant::now() < deadline, "{text:?} never came:\n{}", screen.escape_debug());
            if self.child.try_wait().unwrap().is_some() {
                deadline = deadline.min(Instant::now() + Duration::from_secs(10));
            }
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    /// Presses these keys. `\r` is Enter, `\x03` is Ctrl-C and `\x04` is Ctrl-D.
    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    /// All that has been written, control sequences included.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&self.screen.lock().unwrap()).into_owned()
    }

    /// Waits for the command to exit.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        crate::wait_until("the command exits", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
