//! Everything that a person sees.

mod diff;
mod input;
mod live;
mod renderer;
mod signals;
mod table;
mod text;

use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use depute_protocol::EventSink;
pub use input::{Input, Line};
use renderer::Renderer;
pub use signals::Signals;
pub use table::Table;
pub use text::plain;

/// One line on stderr.
pub fn notice(text: &str) {
    let _ = writeln!(io::stderr(), "depute: {}", plain(text));
}

/// Shows the progress of a subtask or a wave on stderr.
pub fn progress() -> EventSink {
    Screen::new().events()
}

/// Prints each event on stdout, as one line of JSON.
pub fn json_events() -> EventSink {
    Arc::new(|event| drop(print_json(&event)))
}

/// Prints `value` on stdout, as one line of JSON that a terminal would not obey.
pub fn print_json(value: &impl serde::Serialize) -> io::Result<()> {
    let json = serde_json::to_string(value)?;
    writeln!(io::stdout(), "{}", text::escape_in_json(&json))
}

/// The terminal, as events and questions share it.
#[derive(Clone)]
pub struct Screen(Arc<Mutex<Renderer>>);

impl Screen {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(Renderer::new())))
    }

    pub fn events(&self) -> EventSink {
        let screen = self.clone();
        Arc::new(move |event| screen.renderer().show(event))
    }

    /// Prints the parent's answer on stdout, unless it was streamed there.
    pub fn answer(&self, text: &str) -> io::Result<()> {
        if self.renderer().streams_replies() || text.is_empty() {
            return Ok(());
        }
        writeln!(io::stdout(), "{}", plain(text.trim_end()))
    }

    fn renderer(&self) -> MutexGuard<'_, Renderer> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
