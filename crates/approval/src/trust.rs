//! Whether a trust list covers a line.

use std::slice;

use depute_protocol::HARMLESS_VARIABLES;

use crate::filters::FreeUse;
use crate::options;
use crate::refusal::{Quote, Refusal};
use crate::settings::SettingsError;
use crate::shell::{Command, Line, Redirect, Word, is_digits, split_entry};

const WRAPPERS: &[&str] = &["env", "time", "timeout"];

#[derive(Debug, Default)]
pub(crate) struct TrustList {
    entries: Vec<Entry>,
    /// Entries that can match nothing.
    pub unusable: Vec<SettingsError>,
}

#[derive(Debug)]
struct Entry {
    text: String,
    /// The harmless assignments that lead it, which a command must make too.
    assignments: Vec<String>,
    words: Vec<String>,
}

/// A command without its wrappers.
struct Unwrapped<'a> {
    assignments: Vec<&'a str>,
    /// At least one.
    words: &'a [Word],
}

impl TrustList {
    pub fn new(entries: &[impl AsRef<str>]) -> Self {
        let mut list = Self::default();
        for text in entries.iter().map(|entry| entry.as_ref().trim_matches([' ', '\t', '\n'])) {
            match Entry::parse(text) {
                Ok(entry) if list.texts().all(|known| known != text) => list.entries.push(entry),
                Err(problem) if !text.is_empty() => {
                    list.unusable.push(SettingsError { key: "trust", entry: text.into(), problem });
                }
                _ => {}
            }
        }
        list
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|entry| entry.text.as_str())
    }

    /// Checks one command of a line that has no flaw. Returns the entry that it needed, if any.
    pub fn cover(&self, line: &Line, command: &Command) -> Result<Option<&str>, Refusal> {
        let quote = |word| line.quote(slice::from_ref(word));
        let quote_redirect = |redirect: &Redirect| {
            Quote::new(&format!("{}{}", redirect.operator, redirect.target.text))
        };
        if let Some(redirect) = command.redirects.iter().find(|redirect| !is_harmless(redirect)) {
            return Err(Refusal::Redirect(quote_redirect(redirect)));
        }
        if let ([], [redirect, ..]) = (&command.words[..], &command.redirects[..]) {
            return Err(Refusal::NoCommand(quote_redirect(redirect)));
        }
        let unwrapped = unwrap(line, &command.words)?;
        let words = unwrapped.words;
        let matching = self.entries.iter().filter(|entry| entry.matches(&unwrapped));
        let entry = matching.max_by_key(|entry| entry.words.len());
        match entry {
            None => check_free_use(line, words, command.after_pipe)?,
            Some(entry) => {
                if let Some(index) = options::first_denied(words, entry.words.len()) {
                    return Err(Refusal::Option(quote(&words[index])));
                }
            }
        }

        let program_at = command.words.len() - words.len();
        for (index, word) in command.words.iter().enumerate() {
            if word.has_status && !(words[0].text == "echo" && index > program_at) {
                return Err(Refusal::Expansion(quote(word)));
            }
            let follows_entry = entry.is_some_and(|entry| index >= program_at + entry.words.len());
            if let Some(glob_at) = word.glob_at
                && !(follows_entry
                    && word.text[..glob_at].contains('/')
                    && !word.text.starts_with('-'))
            {
                return Err(Refusal::Glob(quote(word)));
            }
        }
        Ok(entry.map(|entry| entry.text.as_str()))
    }
}

impl Entry {
    fn parse(text: &str) -> Result<Self, String> {
        let words = split_entry(text)?;
        let leading = words.iter().take_while(|word| is_harmless_assignment(word)).count();
        let mut assignments: Vec<_> = words.into_iter().map(|word| word.text).collect();
        let words = assignments.split_off(leading);
        match words.first() {
            None => Err("name a command after the variables".into()),
            Some(first) if WRAPPERS.contains(&first.as_str()) => Err(format!(
                "`{first}` is removed before matching, so trust the command that it runs"
            )),
            Some(_) => Ok(Self { text: text.into(), assignments, words }),
        }
    }

    fn matches(&self, command: &Unwrapped<'_>) -> bool {
        self.words.iter().eq(command.words.iter().take(self.words.len()).map(|word| &word.text))
            && self.assignments.iter().all(|wanted| command.assignments.contains(&wanted.as_str()))
    }
}

fn is_harmless(redirect: &Redirect) -> bool {
    matches!(
        (redirect.operator.as_str(), redirect.target.text.as_str()),
        ("2>&", "1")
            | (">&" | "1>&", "2")
            | (">" | ">>" | "1>" | "2>" | "2>>" | "&>" | "<", "/dev/null")
    )
}

fn is_harmless_assignment(word: &Word) -> bool {
    word.assigned_name().is_some_and(|name| HARMLESS_VARIABLES.contains(&name))
}

fn unwrap<'a>(line: &Line, all: &'a [Word]) -> Result<Unwrapped<'a>, Refusal> {
    let misfit = |word| Err(Refusal::Wrapper(line.quote(slice::from_ref(word))));
    let mut assignments = Vec::new();
    let mut words = all;
    let mut may_assign = true;
    while let [first, rest @ ..] = words {
        if may_assign && is_harmless_assignment(first) {
            assignments.push(first.text.as_str());
            words = rest;
            continue;
        }
        words = match (first.text.as_str(), rest) {
            ("timeout", [duration, rest @ ..]) if is_duration(&duration.text) => rest,
            ("timeout", [other, ..]) => return misfit(other),
            (name, _) if WRAPPERS.contains(&name) => rest,
            _ => return Ok(Unwrapped { assignments, words }),
        };
        if let Some(option) = words.first().filter(|word| word.text.starts_with('-')) {
            return misfit(option);
        }
        may_assign = first.text == "env";
    }
    Err(Refusal::NoCommand(line.quote(all)))
}

fn is_duration(text: &str) -> bool {
    let number = text.strip_suffix(['s', 'm', 'h']).unwrap_or(text);
    is_digits(&number.replacen('.', "", 1))
}

fn check_free_use(line: &Line, words: &[Word], after_pipe: bool) -> Result<(), Refusal> {
    let program = &words[0];
    let Some(free) = FreeUse::of(&program.text) else {
        return Err(match program.assigned_name() {
            Some(_) => Refusal::Assignment(line.quote(&words[..1])),
            None => Refusal::Untrusted(line.quote(words)),
        });
    };
    if free.needs_pipe() && !after_pipe {
        return Err(Refusal::NotPiped(line.quote(words), program.text.clone()));
    }
    let arguments = &words[1..];
    free.check(arguments).map_err(|index| Refusal::Usage {
        word: line.quote(arguments.get(index..=index).unwrap_or(words)),
        program: program.text.clone(),
        usage: free.usage,
    })
}
