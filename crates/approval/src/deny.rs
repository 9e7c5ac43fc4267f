//! Deny rules. A trust entry matches narrowly and a deny rule widely, since each must err on the
//! safe side: `git push` also stops `cd x && sudo /usr/bin/git -C y push`.

use crate::settings::SettingsError;
use crate::shell::{
    Line, MAX_COMMAND_BYTES, TooDeep, Word, program_name, scan_any, split_assignment, split_entry,
};

/// Text inside text is read once for each level, so the total needs a limit of its own.
const MAX_REREAD_BYTES: usize = 4 * MAX_COMMAND_BYTES;

/// Programs whose first operand is a command.
const LAUNCHERS: &[&str] = &[
    "builtin",
    "bunx",
    "busybox",
    "caffeinate",
    "chronic",
    "command",
    "doas",
    "env",
    "exec",
    "ionice",
    "nice",
    "nohup",
    "npx",
    "pnpx",
    "setsid",
    "stdbuf",
    "strace",
    "sudo",
    "taskset",
    "time",
    "timeout",
    "unbuffer",
    "unshare",
    "uvx",
    "xargs",
];

/// Programs that run text as commands.
const INTERPRETERS: &[&str] = &[
    ".", "alias", "ash", "bash", "dash", "eval", "fish", "flock", "ksh", "parallel", "script",
    "sh", "source", "ssh", "su", "trap", "watch", "zsh",
];

/// A program, and an argument of it that a command follows.
const LAUNCHING_ARGUMENTS: &[(&str, &[&str])] = &[
    ("bundle", &["exec"]),
    ("fd", &["-x", "-X", "--exec", "--exec-batch"]),
    ("find", &["-exec", "-execdir", "-ok", "-okdir"]),
    ("git", &["foreach"]),
    ("npm", &["exec", "x"]),
    ("pipenv", &["run"]),
    ("pnpm", &["exec", "dlx"]),
    ("poetry", &["run"]),
    ("python", &["-m"]),
    ("python3", &["-m"]),
    ("uv", &["run"]),
    ("yarn", &["exec", "dlx"]),
];

#[derive(Debug)]
pub(crate) struct DenyRule {
    pub text: String,
    /// The program's name and the operands that must come first.
    head: Vec<String>,
    /// Options that must all be there, in any order.
    options: Vec<String>,
}

/// How well the words so far fit the start of a rule.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    None,
    /// Only through words whose value is unknown.
    Unknown,
    Literal,
}

impl DenyRule {
    pub fn parse(text: &str) -> Result<Self, SettingsError> {
        let error = |problem| SettingsError { key: "deny", entry: text.into(), problem };
        let words = split_entry(text).map_err(error)?;
        if words.iter().any(|word| word.glob_at.is_some()) {
            let problem = "a rule has no wildcards: write a command's first words, as in \
                           \"git push\", and quote a literal `*`";
            return Err(error(problem.into()));
        }
        let words = words.into_iter().map(|word| word.text);
        let (options, mut head): (Vec<_>, Vec<_>) = words.partition(|word| is_option(word));
        let program = head.first_mut().ok_or_else(|| error("name a program first".into()))?;
        *program = program_name(program).into();
        Ok(Self { text: text.into(), head, options })
    }

    /// Whether the command fits, with the program at any of the words that `starts` marks.
    fn matches(&self, words: &[Word], starts: &[bool]) -> bool {
        // `fits[n]` is for the first `n + 1` words of the head, so one pass tries every start.
        let mut fits = vec![Fit::None; self.head.len()];
        let mut may_be_value = false;
        for (word, &may_start) in words.iter().zip(starts) {
            let advance = |fit: Fit, equal: bool| match fit {
                Fit::None => Fit::None,
                _ if equal => Fit::Literal,
                _ if word.is_dynamic && !may_be_value && !is_option(&word.text) => fit,
                _ => Fit::None,
            };
            let skippable = may_be_value || word.is_dynamic || word.text.starts_with(['-', '+']);
            for n in (0..fits.len()).rev() {
                let advanced = match n {
                    0 if may_start => {
                        advance(Fit::Unknown, program_name(&word.text) == self.head[0])
                    }
                    0 => Fit::None,
                    _ => advance(fits[n - 1], word.text == self.head[n]),
                };
                fits[n] = advanced.max(if skippable { fits[n] } else { Fit::None });
            }
            if fits.last() == Some(&Fit::Literal) {
                return self.options.iter().all(|option| has_option(words, option));
            }
            may_be_value = may_take_value(&word.text);
        }
        false
    }
}

/// The first rule that some command of the line fits, or some text that the line may run.
pub(crate) fn first_match<'a>(
    rules: &'a [DenyRule],
    line: &Line,
) -> Result<Option<&'a DenyRule>, TooDeep> {
    let mut waiting = Vec::new();
    let mut budget = MAX_REREAD_BYTES;
    let mut found = match_commands(rules, line, &mut waiting);
    while found.is_none()
        && let Some(text) = waiting.pop()
    {
        budget = budget.checked_sub(text.len() + 1).ok_or(TooDeep)?;
        found = match_commands(rules, &scan_any(&text), &mut waiting);
    }
    Ok(found)
}

/// The first rule that a command fits. If the line may run text, that is added to `waiting`.
fn match_commands<'a>(
    rules: &'a [DenyRule],
    line: &Line,
    waiting: &mut Vec<String>,
) -> Option<&'a DenyRule> {
    let mut runs_text = false;
    for command in &line.commands {
        let starts = program_positions(&command.words);
        if let Some(rule) = rules.iter().find(|rule| rule.matches(&command.words, &starts)) {
            return Some(rule);
        }
        let mut programs = command.words.iter().zip(starts).filter(|(_, start)| *start);
        runs_text |= programs.any(|(word, _)| may_run_text(word));
    }
    if runs_text {
        // Pipes, files and variables can carry any text of the line to the interpreter.
        waiting.extend(texts(line));
    }
    None
}

fn may_run_text(program: &Word) -> bool {
    // A "program" with a space in it is a whole line, as after `env -S` or `git submodule foreach`.
    INTERPRETERS.contains(&program_name(&program.text))
        || (program.assigned_name().is_none() && (program.is_dynamic || program.text.contains(' ')))
}

/// The parts of a line that would be commands if something ran them.
fn texts(line: &Line) -> Vec<String> {
    let mut texts = line.documents.clone();
    for command in &line.commands {
        let targets = command.redirects.iter().map(|redirect| &redirect.target);
        let mut words: Vec<_> = command.words.iter().collect();
        if words.first().is_some_and(|first| matches!(first.text.as_str(), "echo" | "eval")) {
            let arguments = words.drain(..).skip(1).map(|word| word.text.as_str());
            texts.push(arguments.skip_while(|text| is_option(text)).collect::<Vec<_>>().join(" "));
        }
        for word in words.into_iter().chain(targets).filter(|word| word.quoted_from.is_some()) {
            let value = split_assignment(&word.text).filter(|_| word.assigned_name().is_some());
            texts.push(value.map_or(word.text.as_str(), |(_, value)| value).replace("\\n", "\n"));
        }
    }
    texts
}

/// Marks each word that may name a program to run.
fn program_positions(words: &[Word]) -> Vec<bool> {
    let mut expects_program = true;
    let mut anywhere = false;
    let mut launching: &[&str] = &[];
    let mut may_be_value = false;
    let mut starts = Vec::with_capacity(words.len());
    for word in words {
        let text = word.text.as_str();
        starts.push(expects_program || anywhere);
        if expects_program {
            let name = program_name(text);
            anywhere |= matches!(name, "eval" | "flock" | "parallel" | "ssh" | "watch");
            if let Some((_, arguments)) = LAUNCHING_ARGUMENTS.iter().find(|(of, _)| *of == name) {
                launching = arguments;
            }
            expects_program = may_be_value
                || is_option(text)
                || text.starts_with(|c: char| c.is_ascii_digit())
                || split_assignment(text).is_some()
                || LAUNCHERS.contains(&name)
                || matches!(name, "bash" | "dash" | "sh" | "zsh");
        }
        let launches = launching.contains(&text);
        expects_program |= launches;
        may_be_value = may_take_value(text) && !launches;
    }
    starts
}

fn is_option(word: &str) -> bool {
    word.len() > 1 && word.starts_with('-')
}

fn may_take_value(word: &str) -> bool {
    is_option(word) && word != "--" && !word.contains('=')
}

/// Whether an option is there. `-rf` is also there as `-fr` or `-r -f`.
fn has_option(words: &[Word], option: &str) -> bool {
    fn letters(word: &str) -> Option<&str> {
        word.strip_prefix('-').filter(|rest| rest.bytes().all(|b| b.is_ascii_alphabetic()))
    }
    let texts = || words.iter().map(|word| word.text.as_str());
    let has_letter = |letter| texts().filter_map(letters).any(|cluster| cluster.contains(letter));
    texts().filter_map(|text| text.strip_prefix(option)).any(|r| r.is_empty() || r.starts_with('='))
        || letters(option).is_some_and(|wanted| wanted.len() <= 4 && wanted.chars().all(has_letter))
}
