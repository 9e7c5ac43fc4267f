//! Text from models, commands and files, made safe to show.

use std::borrow::Cow;

use anstyle::{AnsiColor, Style};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const CYAN: Style = AnsiColor::Cyan.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const RED: Style = AnsiColor::Red.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();

const MAX_LINE_CHARS: usize = 160;

/// Control characters, and those that reorder text on the screen.
fn is_obeyed(c: char) -> bool {
    c.is_control() && !matches!(c, '\n' | '\t')
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn replace_obeyed<R: Iterator<Item = char>>(text: &str, with: impl Fn(char) -> R) -> Cow<'_, str> {
    if !text.contains(is_obeyed) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if is_obeyed(c) { safe.extend(with(c)) } else { safe.push(c) }
    }
    safe.into()
}

/// `text` with nothing in it that a terminal would obey. Newlines and tabs stay.
pub fn plain(text: &str) -> Cow<'_, str> {
    replace_obeyed(text, |_| std::iter::empty())
}

/// Like [`plain`], but shows an escape for each such character: for text that a person must judge.
pub fn visible(text: &str) -> Cow<'_, str> {
    replace_obeyed(text, char::escape_default)
}

/// The same JSON, with the characters that JSON allows and a terminal obeys written as escapes.
pub fn escape_in_json(json: &str) -> Cow<'_, str> {
    replace_obeyed(json, |c| {
        format!("\\u{:04x}", c as u32).into_bytes().into_iter().map(char::from)
    })
}

/// The start of `text`, on one line.
pub fn one_line(text: &str) -> String {
    let words = text.split_whitespace().flat_map(|word| [" ", word]).skip(1);
    let mut chars = words.flat_map(str::chars).filter(|&c| !is_obeyed(c));
    let mut line: String = chars.by_ref().take(MAX_LINE_CHARS).collect();
    line.extend(chars.next().map(|_| '…'));
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\x1b]0;title\x07\r\u{9b}2J\u{202e}b\n";

    #[test]
    fn nothing_that_a_terminal_obeys_survives() {
        assert_eq!(plain(HOSTILE), "a]0;title2Jb\n");
        assert_eq!(visible(HOSTILE), "a\\u{1b}]0;title\\u{7}\\r\\u{9b}2J\\u{202e}b\n");
        assert_eq!(one_line(HOSTILE), "a]0;title 2Jb");
    }

    #[test]
    fn escaped_json_has_the_same_value() {
        let json = serde_json::to_string(HOSTILE).unwrap();
        let escaped = escape_in_json(&json);
        assert!(escaped.is_ascii());
        assert_eq!(serde_json::from_str::<String>(&escaped).unwrap(), HOSTILE);
    }
}
