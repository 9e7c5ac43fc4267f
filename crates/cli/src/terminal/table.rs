//! Aligned columns of untrusted text.

use std::io::{self, Write};

use super::plain;

/// Columns only ever widen, so that rows printed later line up with earlier ones.
pub struct Table<const N: usize> {
    /// Held until there is a row to print under it.
    header: Option<[String; N]>,
    widths: [usize; N],
    right_aligned: [bool; N],
}

impl<const N: usize> Table<N> {
    /// A title that starts with `>` marks a column that is aligned to the right.
    pub fn new(titles: [&str; N]) -> Self {
        Self {
            header: Some(titles.map(|title| title.trim_start_matches('>').to_owned())),
            widths: [0; N],
            right_aligned: titles.map(|title| title.starts_with('>')),
        }
    }

    pub fn print(
        &mut self,
        out: &mut impl Write,
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> io::Result<()> {
        let mut rows: Vec<_> = rows.into_iter().map(|row| row.map(|text| cell(&text))).collect();
        if !rows.is_empty() {
            rows.splice(..0, self.header.take());
        }
        for (column, cell) in rows.iter().flat_map(|row| row.iter().enumerate()) {
            self.widths[column] = self.widths[column].max(cell.chars().count());
        }
        for row in rows {
            let padded = row.iter().enumerate().map(|(column, cell)| {
                let gap = " ".repeat(self.widths[column] - cell.chars().count());
                if self.right_aligned[column] { gap + cell } else { format!("{cell}{gap}") }
            });
            writeln!(out, "{}", padded.collect::<Vec<_>>().join("  ").trim_end())?;
        }
        Ok(())
    }
}

fn cell(text: &str) -> String {
    plain(text).replace(['\n', '\t'], " ")
}
