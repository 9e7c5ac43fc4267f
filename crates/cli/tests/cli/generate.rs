//! `depute generate`

use depute_testkit::World;

fn world() -> World {
    World::new(env!("CARGO_BIN_EXE_depute"))
}

#[test]
fn the_man_page_and_completions_cover_subcommands_whatever_the_config() {
    let world = world();
    world.config("not toml");
    for what in ["man", "bash", "zsh", "fish"] {
        let text = world.depute(["generate", what]).success().stdout.replace("\\-", "-");
        assert!(text.contains("subtask") && text.contains("target-file"), "{what}");
    }
}

#[test]
fn bash_completes_a_flag() {
    let world = world();
    world.file("script", world.depute(["generate", "bash"]).success().stdout);
    let complete = "source script; COMP_WORDS=(depute tasks --wa) COMP_CWORD=2
        _depute depute --wa tasks; echo ${COMPREPLY[@]}";
    assert_eq!(world.run(world.program("bash").args(["-c", complete])).stdout, "--watch\n");
}
