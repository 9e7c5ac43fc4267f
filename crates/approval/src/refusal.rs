//! Why a line is not trusted. Each message names the offending word and what would be accepted,
//! because a delegate has nobody to ask.

use std::fmt::{self, Write};

use depute_protocol::HARMLESS_VARIABLES;

/// A piece of untrusted text, made short and safe to print.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Quote(String);

impl Quote {
    const MAX_CHARS: usize = 100;

    pub fn new(text: &str) -> Self {
        Self(text.chars().take(Self::MAX_CHARS + 1).collect())
    }
}

impl fmt::Display for Quote {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_char('`')?;
        for (index, c) in self.0.chars().enumerate() {
            match c {
                _ if index == Self::MAX_CHARS => out.write_char('…')?,
                '\\' | '\'' | '"' => out.write_char(c)?,
                _ => write!(out, "{}", c.escape_debug())?,
            }
        }
        out.write_char('`')
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("the line holds the control character {0:?}; only tab and newline are accepted")]
    Control(char),
    #[error("the line is not complete shell syntax ({0}); check its quotes and operators")]
    Syntax(&'static str),
    #[error("`&` starts a background job; join commands with `&&`, `||`, `;` or `|`")]
    Background,
    #[error(
        "{0} is shell syntax beyond simple commands; join plain commands with `&&`, `||`, `;` or \
         `|`, and quote it if it is meant as text"
    )]
    Compound(Quote),
    #[error(
        "{0} is not known until it runs; write the value out, or put it in single quotes if it is \
         meant as text"
    )]
    Expansion(Quote),
    #[error(
        "{0} holds an unquoted glob; quote it, or give it to a trusted command after a folder, as \
         in `./*.ts`"
    )]
    Glob(Quote),
    #[error(
        "the redirect {0} is not accepted; only `2>&1`, `>&2` and redirects to or from /dev/null are"
    )]
    Redirect(Quote),
    #[error("{0} has no command to apply to; put one after it")]
    NoCommand(Quote),
    #[error(
        "{0} sets a variable that no trust entry spells out; only {names} may lead a command or \
         follow `env`",
        names = HARMLESS_VARIABLES.join(", ")
    )]
    Assignment(Quote),
    #[error(
        "{0} does not fit its wrapper; the forms are `timeout 60 COMMAND` (or 60s, 5m, 1h), \
         `time COMMAND` and `env COMMAND`, with no options"
    )]
    Wrapper(Quote),
    #[error("{0} is not on the trust list")]
    Untrusted(Quote),
    #[error("{0} can make a trusted command write files or run other programs; leave it out")]
    Option(Quote),
    #[error("{word} is not accepted: without a trust entry, `{program}` takes {usage}")]
    Usage { word: Quote, program: String, usage: &'static str },
    #[error(
        "{0} is not on the trust list; without an entry it may only filter a pipe, as in `… | {1}`"
    )]
    NotPiped(Quote, String),
}
