//! What the interop tests share. `depute_testkit` has the parts themselves, and llama-server.

use std::os::unix::fs::symlink;
use std::process::Command;

use depute_testkit::{Part, World};

/// A world for the debug build. Real AI CLIs run in it, so the network must be loopback alone.
pub fn world() -> World {
    let routes = std::fs::read_to_string("/proc/net/route").unwrap();
    assert_eq!(routes.lines().skip(1).count(), 0, "run these tests with `cargo xtask interop`");
    World::new(env!("CARGO_BIN_EXE_depute"))
}

/// Lints and type-checks a TypeScript module that may import the official MCP client, and gives the command
/// that runs it in the world's workspace.
pub fn typescript(world: &World, source: &str) -> Command {
    let folder = tempfile::tempdir_in(world.root()).unwrap().keep();
    let script = folder.join("script.mts");
    world.file(&script, source).with_part(Part::TYPESCRIPT);
    symlink(Part::MCP_CLIENT.folder().join("node_modules"), folder.join("node_modules")).unwrap();

    let mut check = world.program("tsc");
    check.args(["--noEmit", "--strict", "--noUnusedLocals", "--skipLibCheck", "--types", "node"]);
    check.args(["--module", "nodenext", "--target", "es2023", "script.mts"]);
    world.run(check.current_dir(&folder)).success();
    let mut lint = world.with_part(Part::OXLINT).program("oxlint");
    world.run(lint.args(["--deny-warnings", "script.mts"]).current_dir(&folder)).success();

    let mut command = world.program("node");
    command.args(["--experimental-strip-types", "--no-warnings"]).arg(script);
    command
}
