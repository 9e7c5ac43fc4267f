//! The conversation, in a real pseudo-terminal.

use depute_testkit::{ModelServer, Reply, Terminal, wait_until};

use super::*;

/// What the line editor writes once it is ready for a prompt.
const PROMPT: &str = "\x1b[K> ";
const APPROVAL: &str = "[n]o> ";

fn converse(world: &World, flags: &[&str]) -> Terminal {
    let mut terminal = Terminal::spawn(world.command([&["run"], flags].concat()));
    terminal.expect(PROMPT);
    terminal
}

#[test]
fn commands_are_approved_once_or_always_or_denied() {
    let (once, always) = ("echo x >> once", "echo x >> always");
    let steps = [bash(once), bash(once), bash(always), bash(always), done()];
    let server = ModelServer::script(steps);
    let world = world(&server);
    let mut terminal = converse(&world, &[]);
    terminal.press("Go ahead.\r");
    terminal.expect(once).expect(APPROVAL).press("y\r").expect("exit 0");
    // Enter alone, or anything unclear, is no answer.
    terminal.expect(APPROVAL).press("\r").expect("\n").expect(APPROVAL).press("N\r");
    terminal.expect(always).expect(APPROVAL).press("a\r");
    terminal.expect("Done.").expect("tokens").expect(PROMPT).press("\x04");
    assert!(terminal.wait().success());
    assert_eq!([world.read("once"), world.read("always")], ["x\n", "x\nx\n"]);
    assert_has(&results(&server, GO)[1], &["the user said no"]);
}

#[test]
fn leaving_the_sandbox_needs_a_yes_every_time_even_in_auto_mode() {
    let world = bare_world();
    let command = format!("echo x >> {}/out", world.home().display());
    let leave = || Reply::call("bash", json!({ "command": command, "unsandboxed": true }));
    let server = ModelServer::script([leave(), leave(), done()]);
    let mut terminal =
        converse(world.provider("local", "openai-chat", &server), &["--approval=auto"]);
    terminal.press("Go ahead.\r").expect("OUTSIDE").expect(APPROVAL).press("y\r");
    terminal.expect("OUTSIDE").expect(APPROVAL).press("n\r").expect("Done.");
    assert_eq!(world.read(world.home().join("out")), "x\n");
}

#[test]
fn ask_user_takes_an_option_or_free_text() {
    let ask =
        || Reply::call("askUser", json!({ "question": "Which?", "options": ["tabs", "spaces"] }));
    let server = ModelServer::script([ask(), ask(), done()]);
    let world = world(&server);
    let mut terminal = converse(&world, &[]);
    // The line is edited: a slip is rubbed out, and the first word is typed last.
    terminal.press("ahead.x\x7f\x01Go \r");
    terminal.expect("Which?").expect("2. spaces").expect("answer> ").press("2\r");
    terminal.expect("2. spaces").expect("answer> ").press("both\r").expect("Done.");
    assert_eq!(results(&server, GO), ["spaces", "both"]);
}

#[test]
fn ctrl_c_stops_the_turn_and_its_processes_and_the_conversation_resumes() {
    let ticking = "while true; do echo x >> ticks; sleep 0.02; done & wait";
    let steps = [
        bash(ticking).and_call("write", json!({ "path": "never", "content": "x" })),
        Reply::hang_after("Thinking"),
        bash("touch never"),
        bash("cp ticks then; sleep 0.3; cmp ticks then"),
        Reply::text("Still here."),
        Reply::text("Back again."),
    ];
    let server = ModelServer::script(steps);
    let world = world(&server);
    let mut terminal = converse(&world, &[]);
    terminal.press("Go ahead.\r").expect(APPROVAL).press("y\r");
    wait_until("the command runs", || world.exists("ticks"));
    terminal.press("\x03").expect("stopped").expect(PROMPT);
    terminal.press("Think.\r").expect("Thinking").press("\x03").expect("stopped").expect(PROMPT);
    terminal.press("Touch.\r").expect(APPROVAL).press("\x03").expect("stopped").expect(PROMPT);
    terminal.press("Half a li\x03").expect("\n").expect(PROMPT);
    terminal.press("Check.\r").expect(APPROVAL).press("y\r").expect("Still here.");
    assert!(terminal.expect(PROMPT).press("/exit\r").wait().success());

    converse(&world, &["--continue"]).press("Again.\r").expect("Back again.");
    let told = results(&server, GO);
    assert_eq!((told[0].as_str(), told[3].as_str()), ("[cancelled]", "[exit 0]"), "{told:?}");
    assert!(!world.exists("never"));
    assert_has(&server.requests()[5].prompt(), &["Think.", "Still here.", "Again."]);
}

#[test]
fn diffs_are_coloured_and_nothing_from_a_model_or_command_controls_the_terminal() {
    let title = "\x1b]0;owned\x07";
    let server = cast([
        (
            GO,
            vec![
                Reply::text(title).and_call("task", executor("Build.")),
                bash(&format!("printf '{title}' #\rls")),
                Reply::call("askUser", json!({ "question": title, "options": [title] })),
                Reply::call(title, json!({})),
                done(),
            ],
        ),
        ("Build.", vec![write("a.txt", &format!("new {title}\n")), Reply::text(title)]),
    ]);
    let world = bare_world();
    let prices = "prices = { medium = { input = 1000, output = 1000 } }";
    let mut terminal = converse(world.provider_with("local", "openai-chat", &server, prices), &[]);
    terminal.press("Go ahead.\r").expect("[executor 1]").expect("\x1b[32m+new \\u{1b}]0;owned");
    terminal.expect("#\\rls").expect(APPROVAL).press("y\r").expect("answer> ").press("1\r");
    terminal.expect("Done.").expect("tokens, $").expect("depute undo run-");
    assert!(!terminal.output().contains("\x1b]0"));
}
