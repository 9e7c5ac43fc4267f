//! Reads changed files from git. Their hunks are git's, not this crate's.

use std::error::Error;
use std::process::Command;

const MAX_COMMITS: &str = "-500";
const MAX_FILE_BYTES: usize = 30_000;

pub struct Change {
    pub path: String,
    pub before: String,
    pub after: String,
    pub hunks: Vec<Hunk>,
}

#[derive(Clone)]
pub struct Hunk {
    pub old_start: usize,
    pub new_start: usize,
    /// A sign (space, `-` or `+`) and a line.
    pub rows: Vec<(char, String)>,
}

impl Hunk {
    fn without(&self, sign: char) -> Vec<&str> {
        self.rows.iter().filter(|row| row.0 != sign).map(|row| row.1.as_str()).collect()
    }

    pub fn old_lines(&self) -> Vec<&str> {
        self.without('+')
    }

    pub fn new_lines(&self) -> Vec<&str> {
        self.without('-')
    }

    /// How many places in `text` have the old lines, once `key` is applied to both.
    pub fn places(&self, text: &str, key: fn(&str) -> &str) -> usize {
        let old: Vec<&str> = self.old_lines().into_iter().map(key).collect();
        let lines: Vec<&str> = text.lines().map(key).collect();
        lines.windows(old.len().max(1)).filter(|window| **window == old).count()
    }
}

/// The modified text files that have LF endings, a final newline and no BOM. Slips add the rest.
pub fn history(repository: &str) -> Result<Vec<Change>, Box<dyn Error>> {
    let log = ["log", MAX_COMMITS, "--format=", "--diff-filter=M", "--no-color", "--no-ext-diff"];
    let read = |context: &str| -> Result<String, Box<dyn Error>> {
        let output =
            Command::new("git").args(["-C", repository]).args(log).arg(context).output()?;
        if !output.status.success() {
            return Err(String::from_utf8_lossy(&output.stderr).into());
        }
        Ok(format!("\n{}", String::from_utf8_lossy(&output.stdout)))
    };
    let (whole, short) = (read("-U1000000")?, read("-U3")?);
    let files = whole.split("\ndiff --git ").zip(short.split("\ndiff --git "));
    Ok(files.filter_map(|(whole, short)| change(whole, short)).collect())
}

fn change(whole: &str, short: &str) -> Option<Change> {
    if whole.contains(['\r', '\u{feff}', '\u{fffd}']) || whole.contains("\n\\ No newline") {
        return None;
    }
    let path = whole.lines().find_map(|line| line.strip_prefix("+++ b/"))?.trim_end().to_owned();
    let file = hunks(whole).pop()?;
    let [before, after] = [file.old_lines(), file.new_lines()].map(|lines| lines.join("\n") + "\n");
    let fits = |text: &String| !text.trim().is_empty() && text.len() <= MAX_FILE_BYTES;
    (fits(&before) && fits(&after)).then(|| Change { path, before, after, hunks: hunks(short) })
}

fn hunks(diff: &str) -> Vec<Hunk> {
    let hunk = |text: &str| {
        let (header, rows) = text.split_once('\n')?;
        let mut starts = header
            .split(' ')
            .map(|span| span.trim_start_matches('+').split(',').next()?.parse().ok());
        let rows = rows.lines().filter_map(|row| Some((row.chars().next()?, row[1..].to_owned())));
        Some(Hunk { old_start: starts.next()??, new_start: starts.next()??, rows: rows.collect() })
    };
    diff.split("\n@@ -").skip(1).filter_map(hunk).collect()
}
