//! Scores the engines on a real git history.
//!
//! Each changed file of each commit is written out as a model would write it, with each kind of
//! slip in turn. The commit itself is the right answer.
//!
//!     cargo run --release -p depute-edits --example history -- REPOSITORY [FAILURES.jsonl]

mod change;
mod partial;
mod whole;

use std::collections::BTreeMap;
use std::error::Error;
use std::io::Write;
use std::process::ExitCode;

use depute_edits::{EditTarget, Mode, Options};

#[derive(Clone, Copy, PartialEq)]
enum Expect {
    Applied,
    /// Either the right result or a refusal.
    Either,
    Refused,
}

struct Case {
    kind: &'static str,
    mode: Mode,
    before: Option<String>,
    reply: String,
    after: String,
    expect: Expect,
}

#[derive(Default)]
struct Tally {
    cases: usize,
    good: usize,
    good_refused: usize,
    wrong: usize,
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let mut args = std::env::args().skip(1);
    let repository = args.next().ok_or("usage: history REPOSITORY [FAILURES.jsonl]")?;
    let mut failures = args.next().map(std::fs::File::create).transpose()?;
    let changes = change::history(&repository)?;
    let mut random = fastrand::Rng::with_seed(1);
    let mut tallies: BTreeMap<Mode, Tally> = BTreeMap::new();
    for change in &changes {
        let mut cases = whole::cases(change, &mut random);
        for mode in [Mode::Blocks, Mode::Patch] {
            cases.extend(partial::cases(change, mode, &mut random));
        }
        for case in cases {
            let old = case.before.as_deref().map(str::as_bytes);
            let target = EditTarget { path: &change.path, old };
            let result = depute_edits::apply(case.mode, target, &case.reply, &Options::default());
            let got = result.map(|edited| edited.text).map_err(|refusal| refusal.to_string());
            let refused = got.is_err() && case.expect == Expect::Applied;
            let wrong = got
                .as_ref()
                .is_ok_and(|text| case.expect == Expect::Refused || *text != case.after);
            let tally = tallies.entry(case.mode).or_default();
            tally.cases += 1;
            tally.good += usize::from(case.expect == Expect::Applied);
            tally.good_refused += usize::from(refused);
            tally.wrong += usize::from(wrong);
            if let Some(file) = failures.as_mut().filter(|_| refused || wrong) {
                let Case { kind, mode, before, reply, after, expect } = case;
                let after = (expect != Expect::Refused).then_some(after);
                let failure = serde_json::json!({
                    "kind": kind, "mode": mode, "path": change.path, "before": before,
                    "reply": reply, "after": after, "got": got,
                });
                file.write_all(format!("{failure}\n").as_bytes())?;
            }
        }
    }
    println!("{} changed files\n", changes.len());
    println!(
        "| Mode | Cases | Good replies | Of those, refused | Wrong applies |\n|---|--:|--:|--:|--:|"
    );
    for (mode, Tally { cases, good, good_refused, wrong }) in &tallies {
        println!("| `{mode}` | {cases} | {good} | {good_refused} | {wrong} |");
    }
    Ok(ExitCode::from(u8::from(tallies.values().any(|tally| tally.wrong > 0))))
}
