//! `depute policy check`

use depute_testkit::{Run, World};
use serde_json::json;

fn world() -> World {
    World::new(env!("CARGO_BIN_EXE_depute"))
}

fn check(world: &World, flags: &[&str], command: &str) -> Run {
    world.depute([&["policy", "check"], flags, &["--", command]].concat())
}

#[test]
fn the_exit_code_is_the_verdict_and_nothing_runs() {
    let world = world();
    assert_eq!(
        check(&world, &[], "npm test | tail").success().stdout,
        "allow: trusted by `npm test`\n"
    );
    assert!(check(&world, &[], "touch a").exits(1).stdout.starts_with("deny: `touch a` is not on"));
    assert!(
        check(&world, &["--approval", "interactive"], "touch a")
            .exits(1)
            .stdout
            .starts_with("ask:")
    );
    check(&world, &["--approval", "auto"], "touch a").success();
    world.depute(["policy", "check", "npm", "test", "--json"]).success();
    assert!(world.files().is_empty());
}

#[test]
fn the_trust_flag_replaces_the_default_and_configured_lists() {
    let world = world();
    world.config(r#"trust = ["make check"]"#);
    check(&world, &[], "make check && npm test").success();
    check(&world, &[], "cargo test").exits(1);
    world.file("Cargo.toml", "");
    check(&world, &[], "cargo test").success();
    for command in ["make check", "npm test", "cargo test"] {
        check(&world, &["--trust", "ls"], command).exits(1);
        check(&world, &["--trust", ""], command).exits(1);
    }
    assert_eq!(
        check(&world, &["--json", "--trust", "ls"], "ls").success().json(),
        json!({ "decision": "allow", "reason": "trusted by `ls`", "trust": ["ls"] })
    );
}

#[test]
fn deny_rules_outlast_flags_and_project_config() {
    let world = world();
    world.config(r#"deny = ["git push"]"#).file("depute.toml", "deny = []\ntrust = [\"git\"]\n");
    check(&world, &[], "git status").exits(1);
    world.depute(["trust"]).success();
    check(&world, &[], "git status").success();
    check(&world, &["--approval", "auto", "--trust", "git push"], "(git push)").exits(1);
}

#[test]
fn a_rule_that_cannot_work_is_reported() {
    let world = world();
    let run = check(&world, &["--trust", "make && ls"], "make && ls").exits(1);
    assert!(run.stderr.contains("one command"), "{}", run.stderr);
    world.config(r#"deny = ["git push*"]"#);
    assert!(check(&world, &[], "npm test").exits(2).stderr.contains("no wildcards"));
}

#[test]
fn a_line_too_long_for_an_argument_comes_from_stdin() {
    let check = |line: String| world().depute_with_stdin(["policy", "check", "-"], line);
    check("npm test\n".into()).success();
    assert!(check("npm test ".repeat(20_000)).exits(1).stdout.contains("128 KiB"));
}
