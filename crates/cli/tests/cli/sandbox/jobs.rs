//! `depute sandbox` as a command, and real work in it. The interop suite has npm and pytest.

use std::path::PathBuf;

use super::{Scene, left_out};

#[test]
fn it_streams_and_exits_as_the_program_does() {
    for scene in Scene::each() {
        let script = "cat; echo problem >&2; exit 42";
        let run = scene.depute_with_stdin(["sandbox", "--", "sh", "-c", script], "input").exits(42);
        assert!(run.stdout == "input" && run.stderr.ends_with("problem\n"), "{run}");
        assert_eq!(run.stderr.contains("the sandbox level is reduced"), !scene.is_full());
        scene.depute(["sandbox", "--", "./file"]).exits(126);
        assert!(
            scene.depute(["sandbox", "nothing"]).exits(127).stderr.contains("cannot run nothing")
        );

        let depute = scene.binary().display();
        scene.unconfined(&format!(
            "{depute} sandbox sh -c 'echo again > /dev/stdout' > ../outside/log"
        ));
        assert_eq!(scene.read("../outside/log"), "again\n");
    }
}

#[test]
fn promise_13_devices_terminals_and_shared_memory_work() {
    for scene in Scene::each() {
        let script = r#"set -e; echo x > /dev/null; head -c 1 /dev/urandom /dev/zero > "$(mktemp)"
            exec 5<> /dev/ptmx; cat <(echo substituted); rm "$(mktemp -p /dev/shm)"
            mkdir a b; touch a/x; ln a/x b/y; mv a b"#;
        assert_eq!(scene.confined(script).success().stdout, "substituted\n");
    }
}

#[test]
fn promise_13_a_toolchain_under_home_or_tmp_works() {
    for scene in Scene::each() {
        scene.script("../home/.tool/shims/greet", "exec cat ~/.tool/versions/1");
        scene
            .file("../home/.tool/versions/1", "home\n")
            .add_to_path(scene.home().join(".tool/shims"));
        let installed = tempfile::tempdir_in("/tmp").unwrap();
        let data = installed.path().join("lib/data");
        scene.script(installed.path().join("bin/show"), &format!("exec cat {}", data.display()));
        scene.file(data, "tmp\n").link_program(installed.path().join("bin/show"));
        assert_eq!(scene.confined("greet && show").success().stdout, "home\ntmp\n");
    }
}

#[test]
fn promise_13_cargo_test_works() {
    let toolchain = PathBuf::from(env!("CARGO")).with_file_name("");
    if !toolchain.join("rustc").exists() {
        return left_out("cargo test, since this user cannot reach the toolchain");
    }
    for scene in Scene::each() {
        scene
            .add_to_path(&toolchain)
            .add_to_path("/usr/bin")
            .file("../home/.cargo/config.toml", "");
        scene.file("Cargo.toml", "[package]\nname = \"a\"\nedition = \"2024\"\n[workspace]\n");
        scene.file("src/main.rs", "fn main() {}\n#[test]\nfn adds() { assert_eq!(1 + 1, 2) }\n");
        assert!(scene.confined("cargo test").success().stdout.contains("1 passed"));
    }
}

#[test]
fn an_empty_config_may_be_a_device() {
    for scene in Scene::each() {
        scene.env("DEPUTE_CONFIG", "/dev/null");
        scene.confined("echo > /dev/null").success();
    }
}

#[test]
fn a_program_starts_as_it_would_from_a_shell() {
    for scene in Scene::each() {
        // Found on `PATH`, with no `#!`, and given more arguments than a small stack would hold.
        scene.unconfined("echo 'echo $#; yes | head -1' > ../bin/plain; chmod +x ../bin/plain");
        let mut command = scene.command(["sandbox", "--", "plain"]);
        let run = scene.run(command.args(vec!["a"; 20_000])).success();
        assert_eq!(run.stdout, "20000\ny\n");
        assert!(!run.stderr.contains("Broken pipe"), "{run}");
    }
}
