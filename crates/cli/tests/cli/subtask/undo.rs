//! Taking tasks back.

use depute_testkit::ModelServer;

use super::*;

fn world_that_writes() -> (ModelServer, World) {
    let server = ModelServer::new(|request| file_reply(&format!("{}\n", asked_word(request))));
    let world = world_with(&server);
    (server, world)
}

fn write(world: &World, path: &str, word: &str, more: &[&str]) {
    let prompt = format!("say:{word}");
    let args = ["subtask", &prompt, "--target-file", path, "--mode", "write", "--task-id", word];
    world.depute(args.iter().chain(more)).success();
}

#[test]
fn undo_walks_back_task_by_task_to_the_exact_bytes() {
    let (_server, world) = world_that_writes();
    world.file("a.txt", "\u{feff}original\r\n");
    write(&world, "a.txt", "first", &[]);
    write(&world, "deep/er/b.txt", "second", &["--gate", "true"]);
    assert_eq!(world.depute(["undo"]).success().stdout, "undid second\n  deep/er/b.txt\n");
    assert!(!world.exists("deep"));
    world.depute(["undo"]).success();
    assert_eq!(world.read("a.txt"), "\u{feff}original\r\n");
    assert!(world.depute(["undo"]).exits(1).stderr.contains("no task"));
    assert!(world.depute(["undo", "first"]).exits(1).stderr.contains("already"));
}

#[test]
fn one_changed_file_refuses_the_whole_undo() {
    let (_server, world) = world_that_writes();
    write(&world, "a.txt", "a", &["--wave-id", "w"]);
    write(&world, "b.txt", "b", &["--wave-id", "w"]);
    world.file("b.txt", "b\nmine\n");
    assert!(world.depute(["undo", "w"]).exits(1).stderr.contains("b.txt"));
    assert_eq!([world.read("a.txt"), world.read("b.txt")], ["a\n", "b\nmine\n"]);
    world.file("b.txt", "b\n").depute(["undo", "w"]).success();
    assert_eq!(world.files(), [""; 0]);
}

#[test]
fn an_edit_between_two_of_a_waves_writes_refuses_the_undo() {
    let (_server, world) = world_that_writes();
    write(&world, "a.txt", "one", &["--wave-id", "w"]);
    world.file("a.txt", "mine\n");
    write(&world, "a.txt", "two", &["--wave-id", "w"]);
    world.depute(["undo", "w"]).exits(1);
    world.depute(["undo", "two"]).success();
    assert_eq!(world.read("a.txt"), "mine\n");
}

#[test]
fn an_undo_can_be_undone() {
    let (_server, world) = world_that_writes();
    write(&world, "a.txt", "text", &[]);
    let undo = world.depute(["undo", "--json"]).success().json();
    world.depute(["undo", undo["task_id"].as_str().unwrap()]).success();
    assert_eq!(world.read("a.txt"), "text\n");
}
