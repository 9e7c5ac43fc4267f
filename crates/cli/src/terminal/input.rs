//! What a person types: prompts, answers and approvals.

use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use depute_agent_core::ports::{Consent, User};
use nix::sys::termios::{FlushArg, SetArg, Termios, tcflush, tcgetattr, tcsetattr};
use rustyline::error::ReadlineError;
use rustyline::{Behavior, Config, DefaultEditor};

use super::Screen;
use super::text::{BOLD, DIM, YELLOW, one_line, plain, visible};

const END_BRACKETED_PASTE: &str = "\x1b[?2004l";

/// The result of reading a line.
pub enum Line {
    Typed(String),
    /// Ctrl-C.
    Interrupted,
    /// Ctrl-D, or the end of a pipe.
    End,
}

/// Standard input, with line editing where it is a terminal.
pub struct Input {
    screen: Screen,
    /// Made on first use, since most runs ask nothing.
    editor: Arc<Mutex<Option<DefaultEditor>>>,
    usual_mode: Mutex<Option<Termios>>,
}

impl Input {
    pub fn new(screen: Screen) -> Self {
        Self { screen, editor: Arc::default(), usual_mode: Mutex::new(tcgetattr(io::stdin()).ok()) }
    }

    /// Leaves raw mode, if depute is to exit in the middle of a line.
    pub fn restore_terminal(&self) {
        if self.editor.try_lock().is_err()
            && let Ok(Some(mode)) = self.usual_mode.lock().as_deref()
        {
            let _ = tcsetattr(io::stdin(), SetArg::TCSANOW, mode);
            let _ = writeln!(io::stderr(), "{END_BRACKETED_PASTE}");
        }
    }

    /// Reads the user's next prompt, which the up arrow brings back.
    pub async fn next_prompt(&self) -> Line {
        self.read("> ", true).await
    }

    async fn read(&self, prompt: &'static str, remember: bool) -> Line {
        let editor = self.editor.clone();
        let read = tokio::task::spawn_blocking(move || {
            if !io::stdin().is_terminal() {
                return Ok(io::stdin().lines().next().ok_or(ReadlineError::Eof)??);
            }
            let mut slot = editor.lock().unwrap_or_else(PoisonError::into_inner);
            let editor = match &mut *slot {
                Some(editor) => editor,
                // On the terminal itself, since stdout may be a pipe that a script reads.
                None => slot.insert(DefaultEditor::with_config(
                    Config::builder().behavior(Behavior::PreferTerm).build(),
                )?),
            };
            let line = editor.readline(prompt)?;
            if remember {
                editor.add_history_entry(&line)?;
            }
            Ok(line)
        });
        match read.await {
            Ok(Ok(line)) => Line::Typed(line),
            Ok(Err(ReadlineError::Interrupted)) => Line::Interrupted,
            _ => Line::End,
        }
    }

    fn show(&self, question: &str) {
        self.screen.renderer().make_way();
        let _ = writeln!(anstream::stderr(), "{question}");
    }

    /// Asks about `command` until the answer is one of `choices`, or the first letter of one.
    async fn choose(
        &self,
        heading: &str,
        command: &str,
        prompt: &'static str,
        choices: &[(&str, Consent)],
    ) -> Option<Consent> {
        // Keys that were pressed before the command was shown are no answer to it.
        let _ = tcflush(io::stdin(), FlushArg::TCIFLUSH);
        let command = visible(command).replace('\n', "\n  │ ");
        self.show(&format!("{heading}\n  │ {BOLD}{command}{BOLD:#}"));
        loop {
            let answer = match self.read(prompt, false).await {
                Line::Typed(answer) => answer.trim().to_lowercase(),
                Line::Interrupted => return None,
                Line::End => return Some(Consent::No),
            };
            let is_chosen = |word: &str| answer == word || answer == word[..1];
            if let Some(&(_, consent)) = choices.iter().find(|(word, _)| is_chosen(word)) {
                return Some(consent);
            }
        }
    }
}

#[async_trait]
impl User for Input {
    async fn ask(&self, question: &str, options: &[String]) -> Option<String> {
        let mut shown = format!("{YELLOW}?{YELLOW:#} {BOLD}{}{BOLD:#}", plain(question));
        for (option, number) in options.iter().zip(1..) {
            shown += &format!("\n  {number}. {}", plain(option));
        }
        self.show(&shown);
        let Line::Typed(answer) = self.read("answer> ", false).await else { return None };
        let number = answer.trim().parse::<usize>().ok();
        let option = number.and_then(|number| options.get(number.checked_sub(1)?));
        Some(option.cloned().unwrap_or(answer))
    }

    async fn approve(&self, command: &str, reason: &str) -> Option<Consent> {
        let heading =
            format!("{YELLOW}Run this command?{YELLOW:#} {DIM}{}{DIM:#}", one_line(reason));
        let choices = [
            ("yes", Consent::Once),
            ("once", Consent::Once),
            ("always", Consent::Always),
            ("no", Consent::No),
        ];
        self.choose(&heading, command, "[y]es, [a]lways, [n]o> ", &choices).await
    }

    async fn approve_unconfined(&self, command: &str) -> Option<bool> {
        let heading = format!(
            "{YELLOW}Run this command OUTSIDE the sandbox?{YELLOW:#} \
             It could use the network and all of your files."
        );
        let choices = [("yes", Consent::Once), ("no", Consent::No)];
        let consent = self.choose(&heading, command, "[y]es, [n]o> ", &choices).await?;
        Some(consent == Consent::Once)
    }
}
