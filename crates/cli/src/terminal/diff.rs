//! Coloured diffs.

use std::fmt::Write;

use super::text::{CYAN, DIM, GREEN, RED, visible};

const MAX_LINES: usize = 60;
const MAX_LINE_BYTES: usize = 400;

/// The first hunks of a unified diff, each line after a newline.
pub fn coloured(unified: &str) -> String {
    let mut lines = unified.lines().skip_while(|line| !line.starts_with("@@"));
    let mut shown = String::new();
    for line in lines.by_ref().take(MAX_LINES) {
        let style = match line.as_bytes().first() {
            Some(b'+') => GREEN,
            Some(b'-') => RED,
            Some(b'@') => CYAN,
            _ => DIM,
        };
        let start = &line[..line.floor_char_boundary(MAX_LINE_BYTES)];
        let cut = if start.len() < line.len() { "…" } else { "" };
        let _ = write!(shown, "\n  {style}{}{cut}{style:#}", visible(start));
    }
    match lines.count() {
        0 => shown,
        more => format!("{shown}\n  {DIM}… {more} more lines{DIM:#}"),
    }
}
