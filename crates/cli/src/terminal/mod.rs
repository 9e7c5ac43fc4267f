//! Everything that a person sees.

use std::borrow::Cow;
use std::io::Write;
use std::sync::Arc;

use depute_protocol::{EventKind, EventSink};

/// `text` with nothing in it that a terminal would obey. Newlines and tabs stay.
pub fn plain(text: &str) -> Cow<'_, str> {
    let is_obeyed = |c: char| c.is_control() && !matches!(c, '\n' | '\t');
    if text.contains(is_obeyed) { text.replace(is_obeyed, "").into() } else { text.into() }
}

/// One line on stderr.
pub fn notice(text: &str) {
    let _ = writeln!(std::io::stderr(), "depute: {}", plain(text));
}

/// Shows the progress of a subtask or a wave on stderr.
pub fn progress() -> EventSink {
    Arc::new(|event| {
        if let EventKind::Notice { text } = &event.kind {
            notice(text);
        }
    })
}
