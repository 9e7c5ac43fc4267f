//! Each feature on a usual input and on ten times that. None should take much over ten times as long.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use depute_testkit::{ModelServer, Reply, World};
use serde_json::json;

use super::{median, millis, time};

const SAMPLES: usize = 9;

pub fn run(depute: &Path) -> Result<()> {
    println!("| Feature | Usual size | ms | At ten times, ms | Growth |\n|---|---|--:|--:|--:|");
    for mode in ["write", "rewrite", "blocks", "patch"] {
        for front in [Front::Apply, Front::Subtask, Front::Mcp] {
            row(&format!("`{mode}` by {}", front.name()), 1000, "lines", |lines| {
                edit(depute, front, mode, lines)
            })?;
        }
    }
    row("`depute policy check`", 100, "commands", |count| {
        let (world, line) =
            (World::new(depute), vec!["npm test 2>&1 | tail -20"; count].join(" && "));
        sample(|| time(|| Ok(world.depute(["policy", "check", "--", &line]).success())))
    })?;
    row("A wave with a gate", 64, "subtasks", |count| wave(depute, count).map(|(wave, _)| wave))?;
    row("Undo of that wave", 64, "files", |count| wave(depute, count).map(|(_, undo)| undo))?;
    row("An executor in its isolated copy", 5000, "files", |files| executor(depute, files))
}

fn row(
    feature: &str,
    size: usize,
    unit: &str,
    measure: impl Fn(usize) -> Result<Duration>,
) -> Result<()> {
    let (usual, large) = (measure(size)?, measure(size * 10)?);
    let growth = large.div_duration_f64(usual);
    println!(
        "| {feature} | {size} {unit} | {:.1} | {:.1} | {growth:.1} |",
        millis(usual),
        millis(large)
    );
    Ok(())
}

fn sample(mut measure: impl FnMut() -> Result<Duration>) -> Result<Duration> {
    Ok(median((0..SAMPLES).map(|_| measure()).collect::<Result<Vec<_>>>()?))
}

#[derive(Clone, Copy)]
enum Front {
    Apply,
    Subtask,
    Mcp,
}

impl Front {
    fn name(self) -> &'static str {
        match self {
            Self::Apply => "`depute apply`",
            Self::Subtask => "`depute subtask`",
            Self::Mcp => "MCP",
        }
    }
}

/// Changes every fiftieth line of a file.
fn edit(depute: &Path, front: Front, mode: &str, lines: usize) -> Result<Duration> {
    let line = |n: usize, is_new: bool| {
        format!(
            "let value_{n} = {};\n",
            if is_new && n.is_multiple_of(50) { "fresh()" } else { "stale()" }
        )
    };
    let [old, new] =
        [false, true].map(|is_new| (0..lines).map(|n| line(n, is_new)).collect::<String>());
    let changed = (0..lines).step_by(50).map(|n| (line(n, false), line(n, true)));
    let reply: String = match mode {
        "blocks" => changed
            .map(|(old, new)| format!("<<<<<<< SEARCH\n{old}=======\n{new}>>>>>>> REPLACE\n"))
            .collect(),
        "patch" => changed.map(|(old, new)| format!("@@\n-{old}+{new}")).collect(),
        _ => format!("```rust\n{new}```\n"),
    };
    let server = ModelServer::always(Reply::text(&reply));
    let world = World::new_in(depute, "/var/tmp");
    world.provider("bench", "openai-chat", &server).config(LARGE_LIMITS);
    let client = world.mcp();
    sample(|| {
        world.file("a.rs", &old);
        let took = time(|| {
            match front {
                Front::Apply => {
                    drop(world.depute_with_stdin(["apply", "--mode", mode, "a.rs"], &reply))
                }
                Front::Subtask => {
                    drop(world.depute(["subtask", "p", "--mode", mode, "--target-file", "a.rs"]))
                }
                Front::Mcp => drop(client.call(
                    "execute_subtask",
                    json!({ "prompt": "p", "mode": mode, "target_file": "a.rs" }),
                )),
            }
            Ok(())
        })?;
        ensure!(world.read("a.rs") == new, "{mode} did not apply");
        Ok(took)
    })
}

const LARGE_LIMITS: &str = "[edits]\nrewrite_max_bytes = 1000000\nblocks_max_bytes = 1000000";

/// The time for the wave, and for its undo.
fn wave(depute: &Path, count: usize) -> Result<(Duration, Duration)> {
    let server = ModelServer::always(Reply::text("```\ntext\n```\n"));
    let world = World::new_in(depute, "/var/tmp");
    let subtasks: Vec<_> = (0..count)
        .map(|n| json!({ "prompt": "p", "target_file": format!("out/{n}.txt") }))
        .collect();
    world.provider("bench", "openai-chat", &server).file("wave.json", json!(subtasks).to_string());
    let mut undos = Vec::new();
    let waves = sample(|| {
        let took = time(|| Ok(world.depute(["wave", "wave.json", "--gate", "true"]).success()))?;
        undos.push(time(|| Ok(world.depute(["undo"]).success()))?);
        Ok(took)
    })?;
    Ok((waves, median(undos)))
}

/// An executor that runs one command, which changes one file.
fn executor(depute: &Path, files: usize) -> Result<Duration> {
    let server = ModelServer::new(|request| match request.tool_results().len() {
        0 => Reply::call("bash", json!({ "command": "sh change.sh" })),
        _ => Reply::text("Done."),
    });
    let world = World::new_in(depute, "/var/tmp");
    world.provider("bench", "openai-chat", &server).file("change.sh", "echo more >> log.txt");
    for index in 0..files {
        world.file(format!("src/{}/{index}.txt", index % 200), "text\n");
    }
    nix::unistd::sync();
    let took = sample(|| {
        time(|| {
            Ok(world.depute(["task", "--role", "executor", "--trust", "sh", "Run it"]).success())
        })
    })?;
    ensure!(world.read("log.txt").lines().count() == SAMPLES, "the changes did not land");
    Ok(took)
}
