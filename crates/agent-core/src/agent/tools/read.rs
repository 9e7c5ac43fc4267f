//! `read`, and the record of what an agent has seen.

use std::fmt::Write;
use std::hash::{DefaultHasher, Hash, Hasher};

use depute_protocol::{Access, FileError, ToolSpec};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Output, Tool, Toolbox, refusal};
use crate::agent::counted;
use crate::checked_path::CheckedPath;
use crate::transaction::MAX_FILE_BYTES;
use crate::{Failure, text};

const PAGE_LINES: usize = 500;
/// Only very long lines, or a large `limit`, fill this.
const MAX_PAGE_BYTES: usize = 128 << 10;
const MAX_LINE_BYTES: usize = 2_000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Arguments {
    #[serde(alias = "file_path", alias = "filePath")]
    path: String,
    /// First line, from 1
    offset: Option<usize>,
    /// Lines (default 500)
    limit: Option<usize>,
}

pub(super) fn spec() -> ToolSpec {
    Tool::Read.spec::<Arguments>("Read a text file, or list a folder.")
}

/// The version of a file that an agent last read or wrote.
pub(super) struct Seen {
    hash: u64,
    /// How many lines from the top the model has had in full.
    lines: usize,
    /// Whether that is all of them.
    pub is_whole: bool,
}

impl Seen {
    pub fn new(bytes: &[u8], is_whole: bool) -> Self {
        let mut hasher = DefaultHasher::new();
        bytes.hash(&mut hasher);
        Self { hash: hasher.finish(), lines: 0, is_whole }
    }

    pub fn is_of(&self, bytes: &[u8]) -> bool {
        self.hash == Self::new(bytes, false).hash
    }
}

/// Some of a file's lines, counted from 1.
#[derive(Debug)]
struct Page {
    text: String,
    first: usize,
    last: usize,
    total: usize,
    has_cut_line: bool,
}

impl Page {
    fn new(bytes: &[u8], offset: Option<usize>, limit: Option<usize>) -> Result<Self, Failure> {
        let whole = String::from_utf8_lossy(bytes);
        let lines = whole.trim_start_matches('\u{feff}').lines();
        let (first, total) = (offset.unwrap_or(1).max(1), lines.clone().count());
        if first > total.max(1) {
            return Err(refusal(format!("offset {first} is past the last line, which is {total}")));
        }
        let limit = limit.filter(|&limit| limit > 0).unwrap_or(PAGE_LINES);
        // A line that is asked for by itself may fill the page.
        let line_limit = if limit == 1 { MAX_PAGE_BYTES } else { MAX_LINE_BYTES };
        let mut page =
            Self { text: String::new(), first, last: first - 1, total, has_cut_line: false };
        for line in lines.skip(first - 1).take(limit) {
            if page.text.len() >= MAX_PAGE_BYTES {
                break;
            }
            page.last += 1;
            let start = text::head(line, line_limit);
            page.text += start;
            if start.len() < line.len() {
                page.has_cut_line = true;
                let more = line.len() - start.len();
                let hint = if limit == 1 { "" } else { "; limit 1 shows more of it" };
                let _ = write!(page.text, "[line {} has {more} more bytes{hint}]", page.last);
            }
            page.text.push('\n');
        }
        Ok(page)
    }

    fn into_output(self) -> Output {
        let Self { mut text, first, last, total, .. } = self;
        if total == 0 {
            return Output::new("(empty file)", "empty");
        } else if first == 1 && last == total {
            return Output::new(text, counted(total, "line", "lines"));
        }
        let range = format!("lines {first}-{last} of {total}");
        let _ = match last < total {
            true => write!(text, "[{range}; read on with offset {}]", last + 1),
            false => write!(text, "[{range}]"),
        };
        Output::new(text, range)
    }
}

impl Toolbox {
    pub(super) fn read(&mut self, arguments: Arguments) -> Result<Output, Failure> {
        let Arguments { path, offset, limit } = arguments;
        if let Some(output) = self.place.saved_output(&path) {
            return Ok(Page::new(&output, offset, limit)?.into_output());
        }
        let path = self.check(&path, Access::Read)?;
        let name = path.shown();
        let bytes = match self.place.files.read(path.real(), MAX_FILE_BYTES) {
            Ok(Some(contents)) => contents.bytes,
            Ok(None) => {
                self.seen.remove(path.real());
                return Err(refusal(format!("{name} does not exist")));
            }
            Err(error @ FileError::TooLarge { .. }) => {
                return Err(refusal(format!("{error}; search it with grep")));
            }
            Err(FileError::IsFolder(_)) => return self.files_matching(&path, "**"),
            Err(error) => return Err(error.into()),
        };
        if bytes.contains(&0) {
            return Err(refusal(format!("{name} is binary or UTF-16, not UTF-8 text")));
        }
        let page = Page::new(&bytes, offset, limit)?;
        self.note_page(&path, &bytes, &page);
        Ok(page.into_output())
    }

    fn note_page(&mut self, path: &CheckedPath, bytes: &[u8], page: &Page) {
        let earlier = self.seen.remove(path.real()).filter(|seen| seen.is_of(bytes));
        let mut seen = earlier.unwrap_or_else(|| Seen::new(bytes, false));
        if page.first <= seen.lines + 1 && !page.has_cut_line {
            seen.lines = seen.lines.max(page.last);
            seen.is_whole |= seen.lines == page.total;
        }
        self.seen.insert(path.real().to_owned(), seen);
    }

    /// How many different files it has read.
    pub fn files_read(&self) -> usize {
        self.seen.len()
    }

    /// After a restart of its history, the model no longer holds any file's text.
    pub fn forget_contents(&mut self) {
        self.seen.values_mut().for_each(|seen| (seen.lines, seen.is_whole) = (0, false));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page(text: &str, offset: Option<usize>, limit: Option<usize>) -> String {
        let page = Page::new(text.as_bytes(), offset, limit);
        page.map_or_else(Output::from, Page::into_output).content
    }

    #[test]
    fn a_page_says_where_to_go_on() {
        let text: String = (1..=1200).map(|number| format!("{number}\n")).collect();
        let first = page(&text, None, None);
        assert!(first.ends_with("500\n[lines 1-500 of 1200; read on with offset 501]"));
        assert_eq!(page(&text, Some(1200), None), "1200\n[lines 1200-1200 of 1200]");
        assert_eq!(
            page(&text, Some(1201), None),
            "offset 1201 is past the last line, which is 1200"
        );
    }

    #[test]
    fn line_endings_and_a_bom_make_no_difference() {
        assert_eq!(page("\u{feff}a\r\nb", None, None), page("a\nb\n", None, None));
    }

    #[test]
    fn a_long_line_is_cut_unless_it_is_read_alone() {
        let line = "é".repeat(1500);
        assert!(page(&line, None, None).contains("[line 1 has 1000 more bytes"));
        assert_eq!(page(&line, Some(1), Some(1)).trim_end(), line);
    }
}
