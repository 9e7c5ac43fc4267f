//! Reads one word: its quotes, escapes and expansions.

use super::scan::Scanner;
use super::{TooDeep, Word};
use crate::refusal::{Quote, Refusal};

const UNCLOSED_QUOTE: Refusal = Refusal::Syntax("a quote is never closed");

/// Stands in a word's text for a substitution, and is just as unknown if the text is read again.
const UNKNOWN: &str = "$_";

impl Scanner<'_> {
    pub fn word(&mut self) -> Result<Word, TooDeep> {
        let start = self.line.source.len();
        let had_flaw = self.line.flaw.is_some();
        let mut word = Word::default();
        let mut literal = true;
        while let Some(c) = self.peek().filter(|&c| !" \t\n;&|()<>".contains(c)) {
            let at_start = self.line.source.len() == start;
            self.take();
            match c {
                '\\' | '\'' | '"' => self.quoted(c, &mut word)?,
                '$' if self.take_if('\'') => {
                    literal = false;
                    self.ansi_c_quoted(&mut word);
                }
                '$' if self.peek() == Some('"') => literal = false,
                '$' | '`' => self.expansion(c, &mut word)?,
                _ => {
                    match c {
                        '*' | '?' | '[' => drop(word.glob_at.get_or_insert(word.text.len())),
                        '{' | '}' => word.is_dynamic = true,
                        '~' if at_start || word.text.ends_with('=') => literal = false,
                        _ => {}
                    }
                    word.text.push(c);
                }
            }
        }
        word.span = start..self.line.source.len();
        // The whole word says more than any flaw inside it.
        if (word.is_dynamic || !literal) && !had_flaw {
            let typed = &self.line.source[start..];
            let flaw =
                if matches!(typed, "{" | "}") { Refusal::Compound } else { Refusal::Expansion };
            self.line.flaw = Some(flaw(Quote::new(typed)));
        }
        Ok(word)
    }

    /// Reads what follows a backslash or an opening quote.
    fn quoted(&mut self, opening: char, word: &mut Word) -> Result<(), TooDeep> {
        word.quoted_from.get_or_insert(word.text.len());
        if opening == '"' {
            return self.double_quoted(word, Some('"'));
        }
        loop {
            match (opening, self.take_raw()) {
                ('\\', Some(c)) => word.text.push(c),
                ('\\', None) => self.flag(Refusal::Syntax("it ends with a backslash")),
                (_, None) => self.flag(UNCLOSED_QUOTE),
                (_, Some('\'')) => {}
                (_, Some(c)) => {
                    word.text.push(c);
                    continue;
                }
            }
            return Ok(());
        }
    }

    /// Reads up to `closing`. A here-document's body has none.
    pub fn double_quoted(&mut self, word: &mut Word, closing: Option<char>) -> Result<(), TooDeep> {
        while let Some(c) = self.take() {
            match c {
                _ if Some(c) == closing => return Ok(()),
                '\\' => {
                    let escaped = self.take_raw();
                    if !matches!(escaped, Some('$' | '`' | '"' | '\\')) {
                        word.text.push('\\');
                    }
                    word.text.extend(escaped);
                }
                '$' if self.peek() == closing => word.text.push(c),
                '$' | '`' => self.expansion(c, word)?,
                _ => word.text.push(c),
            }
        }
        self.flag(UNCLOSED_QUOTE);
        Ok(())
    }

    /// Reads what follows a `$` or a backtick.
    fn expansion(&mut self, opening: char, word: &mut Word) -> Result<(), TooDeep> {
        if opening == '$' && self.take_if('?') {
            word.has_status = true;
            word.text.push_str("$?");
            return Ok(());
        }
        word.is_dynamic = true;
        word.text.push_str(UNKNOWN);
        if opening == '`' {
            self.backticks()
        } else if self.take_if('(') {
            self.nested(|scanner| scanner.list(true))
        } else if self.take_if('{') {
            self.nested(Self::parameter)
        } else {
            self.take_if('$');
            Ok(())
        }
    }

    fn backticks(&mut self) -> Result<(), TooDeep> {
        let mut inner = String::new();
        while let Some(c) = self.take().filter(|&c| c != '`') {
            let escaped = if c == '\\' { self.take_raw() } else { None };
            if !matches!(escaped, Some('$' | '`' | '\\')) {
                inner.push(c);
            }
            inner.extend(escaped);
        }
        self.nested_text(&inner, |scanner| scanner.list(false))
    }

    /// Reads the inside of `${…}`, for the commands in it.
    fn parameter(&mut self) -> Result<(), TooDeep> {
        let mut inside = Word::default();
        while let Some(c) = self.take().filter(|&c| c != '}') {
            match c {
                // Not `'`: if the whole is in double quotes, substitutions in single ones still run.
                '\\' | '"' => self.quoted(c, &mut inside)?,
                '$' | '`' => self.expansion(c, &mut inside)?,
                _ => {}
            }
        }
        Ok(())
    }

    /// Reads the inside of `$'…'`. An escape by number makes the word unknown.
    fn ansi_c_quoted(&mut self, word: &mut Word) {
        word.quoted_from.get_or_insert(word.text.len());
        while let Some(c) = self.take_raw().filter(|&c| c != '\'') {
            word.text.push(match if c == '\\' { self.take_raw() } else { None } {
                None => c,
                Some('n') => '\n',
                Some('t') => '\t',
                Some(escaped) => {
                    word.is_dynamic |= escaped.is_ascii_alphanumeric();
                    escaped
                }
            });
        }
    }
}
