//! The verdict on a command line.

use std::sync::Arc;

use depute_protocol::{ApprovalMode, Decision, Verdict};

use crate::deny::{self, DenyRule};
use crate::refusal::{Quote, Refusal};
use crate::settings::SettingsError;
use crate::shell::{self, Line, MAX_COMMAND_BYTES, MAX_NESTING, TooDeep};
use crate::trust::TrustList;
use crate::verdict;

/// Which command lines an agent may run.
#[derive(Clone, Debug)]
pub struct CommandPolicy {
    mode: ApprovalMode,
    trust: Arc<TrustList>,
    /// The lists that `trust` was narrowed from. A line must pass them too, so no entry can widen.
    inherited: Vec<Arc<TrustList>>,
    deny: Arc<[DenyRule]>,
}

impl CommandPolicy {
    /// A policy that trusts commands starting with an entry of `trust`, and never runs `deny`.
    ///
    /// A deny rule that could match nothing is an error. Such a trust entry is only left out: see
    /// [`unusable_entries`](Self::unusable_entries).
    pub fn new(
        mode: ApprovalMode,
        trust: &[impl AsRef<str>],
        deny: &[impl AsRef<str>],
    ) -> Result<Self, SettingsError> {
        let deny =
            deny.iter().map(|rule| DenyRule::parse(rule.as_ref())).collect::<Result<_, _>>()?;
        Ok(Self { mode, trust: Arc::new(TrustList::new(trust)), inherited: Vec::new(), deny })
    }

    /// The trust entries in force, without repeats.
    pub fn trust_list(&self) -> Vec<String> {
        self.trust.texts().map(String::from).collect()
    }

    /// The trust entries that can match nothing, each with the reason.
    pub fn unusable_entries(&self) -> &[SettingsError] {
        &self.trust.unusable
    }

    /// The policy of a delegate. It never asks, keeps the deny rules, and trusts `narrow`, or else
    /// what this policy trusts. Fails if this policy does not trust an entry of `narrow`.
    pub fn delegate(&self, narrow: Option<&[String]>) -> Result<Self, SettingsError> {
        let mut child = Self { mode: ApprovalMode::Delegated, ..self.clone() };
        let Some(narrow) = narrow else { return Ok(child) };
        let trust = TrustList::new(narrow);
        if let Some(unusable) = trust.unusable.first() {
            return Err(unusable.clone());
        }
        for entry in trust.texts() {
            let verdict = child.judge(entry);
            if !verdict.is_allowed() {
                let problem =
                    format!("a delegate gets no more than its parent, and {}", verdict.reason);
                return Err(SettingsError { key: "trust", entry: entry.into(), problem });
            }
        }
        child.inherited.push(Arc::clone(&self.trust));
        child.trust = Arc::new(trust);
        Ok(child)
    }

    /// Judges a line that bash is to run. The verdict depends on the text alone.
    pub fn judge(&self, command: &str) -> Verdict {
        if command.len() > MAX_COMMAND_BYTES {
            let limit = MAX_COMMAND_BYTES / 1024;
            let reason = format!("the line is over the limit of {limit} KiB; split it up");
            return verdict(Decision::Deny, reason);
        }
        self.judge_within_size(command).unwrap_or_else(|TooDeep| {
            let reason = format!(
                "the line nests too deeply (the limit is {MAX_NESTING} levels); flatten it"
            );
            verdict(Decision::Deny, reason)
        })
    }

    fn judge_within_size(&self, command: &str) -> Result<Verdict, TooDeep> {
        let line = shell::scan(command)?;
        if line.commands.is_empty() && line.flaw.is_none() {
            return Ok(verdict(Decision::Deny, "the line holds no command"));
        }
        if !self.deny.is_empty()
            && let Some(rule) = deny::first_match(&self.deny, &line)?
        {
            let rule = Quote::new(&rule.text);
            let mut words = line.commands.iter().flat_map(|command| &command.words);
            let advice = match words.any(|word| word.is_dynamic) {
                true => "do without it, or write out any variable that only might match it",
                false => "do without it",
            };
            let reason = format!("the deny rule {rule} forbids this in every mode; {advice}");
            return Ok(verdict(Decision::Deny, reason));
        }
        Ok(match (self.entries_covering(&line), self.mode) {
            (Ok(entries), _) if entries.is_empty() => {
                verdict(Decision::Allow, "needs no trust entry")
            }
            (Ok(entries), _) => verdict(Decision::Allow, format!("trusted by {}", list(entries))),
            (Err(refusal), ApprovalMode::Interactive) => {
                verdict(Decision::Ask, refusal.to_string())
            }
            (Err(refusal), ApprovalMode::Auto) => {
                verdict(Decision::Allow, format!("runs only because the mode is auto: {refusal}"))
            }
            (Err(refusal), ApprovalMode::Delegated) => {
                let trusted = list(self.trust.texts());
                verdict(Decision::Deny, format!("{refusal}. Trusted commands: {trusted}"))
            }
        })
    }

    fn entries_covering(&self, line: &Line) -> Result<Vec<&str>, Refusal> {
        if let Some(flaw) = &line.flaw {
            return Err(flaw.clone());
        }
        let mut entries = Vec::new();
        for command in &line.commands {
            let entry = self.trust.cover(line, command)?;
            entries.extend(entry.filter(|entry| !entries.contains(entry)));
            for inherited in &self.inherited {
                inherited.cover(line, command)?;
            }
        }
        shell::confirm(line)?;
        Ok(entries)
    }
}

fn list<'a>(entries: impl IntoIterator<Item = &'a str>) -> String {
    let quoted: Vec<_> = entries.into_iter().map(|entry| Quote::new(entry).to_string()).collect();
    if quoted.is_empty() { "none".into() } else { quoted.join(", ") }
}
