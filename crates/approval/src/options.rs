//! Options that turn a trusted program into one that writes files or runs others.

use crate::shell::{Word, program_name, split_assignment};

const NPM: &[&str] =
    &["--script-shell", "--node-options", "--prefix", "--userconfig", "--globalconfig"];
const CARGO: &[&str] = &["--config", "--manifest-path", "--target-dir", "-Z"];
const GIT: &[&str] = &["--output", "--ext-diff", "--upload-pack", "--receive-pack", "--exec"];
const FIND: &[&str] =
    &["-exec", "-execdir", "-ok", "-okdir", "-delete", "-fprint", "-fprint0", "-fprintf", "-fls"];
const RG: &[&str] = &["--pre", "--hostname-bin"];

/// git's own options whose value is the next word, which is therefore not the subcommand.
const GIT_VALUE_OPTIONS: &[&str] =
    &["-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env", "--attr-source"];

/// The length of the shortest abbreviation that is denied: two dashes and three letters.
const SHORTEST_ABBREVIATION: usize = 5;

/// The index of the first denied option among the words that follow the `trusted` first ones.
pub(crate) fn first_denied(words: &[Word], trusted: usize) -> Option<usize> {
    let program_at = words.iter().position(|word| split_assignment(&word.text).is_none())?;
    let program = program_name(&words[program_at].text);
    let (denied, abbreviates) = match program {
        "npm" | "npx" => (NPM, true),
        "git" => (GIT, true),
        "cargo" => (CARGO, false),
        "find" => (FIND, false),
        "rg" => (RG, false),
        _ => return None,
    };
    let subcommand_at = if program == "git" { git_subcommand(words, program_at) } else { 0 };
    (trusted..words.len()).find(|&index| {
        let word = words[index].text.as_str();
        (index < subcommand_at && word.starts_with('-'))
            || denied.iter().any(|option| spells(word, option, abbreviates))
    })
}

fn spells(word: &str, option: &str, abbreviates: bool) -> bool {
    let name = word.split_once('=').map_or(word, |(name, _)| name);
    let is_short = option.len() == 2;
    name == option
        || (is_short && word.starts_with(option))
        || (abbreviates && name.len() >= SHORTEST_ABBREVIATION && option.starts_with(name))
}

fn git_subcommand(words: &[Word], git_at: usize) -> usize {
    let mut index = git_at + 1;
    while let Some(word) = words.get(index).filter(|word| word.text.starts_with('-')) {
        index += if GIT_VALUE_OPTIONS.contains(&word.text.as_str()) { 2 } else { 1 };
    }
    index
}
