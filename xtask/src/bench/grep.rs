//! The agent's `grep` tool beside ripgrep, on the sources that cargo has downloaded, or on the
//! folder in `DEPUTE_BENCH_TREE`.
//!
//! depute is timed from the scripted model's call to the arrival of the result, so its figure holds
//! a whole agent step. ripgrep's holds the start of its process. The two take turns.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use depute_testkit::{ModelServer, Part, Reply, World};
use serde_json::{Value, json};

use super::{median, millis, time};

const ROUNDS: usize = 11;
const PATTERNS: [(&str, &str); 4] = [
    ("No match", "zq_no_such_name"),
    ("Rare word", "O_TMPFILE"),
    ("Regular expression", r"fn \w+_unchecked\("),
    ("Very common word", "self"),
];

pub fn run(depute: &Path) -> Result<()> {
    crate::interop::install(&[Part::RIPGREP])?;
    let tree = tree()?;
    let listing = ripgrep(&tree).arg("--files").output()?.stdout;
    println!(
        "{} files; median of {ROUNDS} rounds.\n",
        listing.split(|byte| *byte == b'\n').count() - 1
    );
    println!("| Search | depute, ms | ripgrep, ms | Ratio |\n|---|---|---|---|");
    for (label, pattern) in PATTERNS {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            ours.push(time_tool(depute, &tree, pattern)?);
            theirs.push(time(|| run_ripgrep(&tree, pattern))?);
        }
        let [ours, theirs] = [ours, theirs].map(|times| millis(median(times)));
        println!("| {label} | {ours:.0} | {theirs:.0} | {:.2} |", ours / theirs);
    }
    Ok(())
}

fn tree() -> Result<PathBuf> {
    let cargo_home = || {
        env::var_os("CARGO_HOME")
            .map(PathBuf::from)
            .or(env::home_dir().map(|home| home.join(".cargo")))
    };
    let sources = || cargo_home().map(|home| home.join("registry/src"));
    let tree = env::var_os("DEPUTE_BENCH_TREE").map(PathBuf::from).or_else(sources);
    tree.and_then(|tree| tree.canonicalize().ok())
        .context("set DEPUTE_BENCH_TREE to a large folder")
}

/// ripgrep, set to look at the files that depute does.
fn ripgrep(tree: &Path) -> Command {
    let mut command = Command::new(Part::RIPGREP.program());
    command.env_clear().current_dir(tree).stdin(Stdio::null());
    command.args(["--hidden", "--no-require-git", "--glob", "!.git"]);
    command
}

fn time_tool(depute: &Path, tree: &Path, pattern: &str) -> Result<Duration> {
    let server = ModelServer::script([
        Reply::call("grep", json!({ "pattern": pattern })),
        Reply::text("Done."),
    ]);
    let world = World::new(depute);
    world.provider("scripted", "openai-chat", &server);
    let run = world.depute(["-C", &tree.to_string_lossy(), "run", "--json", "Search."]).success();
    let searched = |event: &Value| event["event"] == "tool_finished" && event["is_error"] == false;
    ensure!(run.json_lines().iter().any(searched), "the grep tool failed");
    Ok(server.requests()[1].arrived - server.answer_times()[0])
}

fn run_ripgrep(tree: &Path, pattern: &str) -> Result<()> {
    // Given /dev/null, ripgrep could stop early, so its output is read.
    let mut child =
        ripgrep(tree).args(["--line-number", pattern]).stdout(Stdio::piped()).spawn()?;
    std::io::copy(child.stdout.as_mut().context("no pipe")?, &mut std::io::sink())?;
    ensure!(matches!(child.wait()?.code(), Some(0 | 1)), "ripgrep failed");
    Ok(())
}
