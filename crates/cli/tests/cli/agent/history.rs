//! Long runs, and conversations that are taken up again.

use std::sync::atomic::{AtomicUsize, Ordering};

use depute_testkit::{ModelServer, Reply, wait_until};

use super::*;

const WINDOW: usize = 32_000;

/// A model that takes `steps` noisy steps, and refuses a request that is past its window.
fn small_model(steps: usize, summary: Reply) -> ModelServer {
    let taken = AtomicUsize::new(0);
    ModelServer::new(move |request| {
        if request.body.len() / 4 > WINDOW {
            let error =
                json!({ "error": { "code": "context_length_exceeded", "message": "too long" } });
            return Reply::status(400).body(error.to_string());
        } else if request.tools().is_empty() {
            return summary.clone();
        }
        match taken.fetch_add(1, Ordering::SeqCst) {
            step if step == steps => done(),
            step if step % 10 == 0 => read("big.txt"),
            step => bash(&format!("seq {step} {}", step + 300)),
        }
    })
}

fn long_run(server: &ModelServer, provider_lines: &str) {
    let world = bare_world();
    world.provider_with("local", "openai-chat", server, provider_lines);
    world
        .config("[roles.parent]\nsteps = 400")
        .file("big.txt", "a line of some length\n".repeat(500));
    assert_eq!(world.depute(["run", "--approval", "auto", GO]).success().stdout, "Done.\n");
    for request in server.requests().iter().filter(|request| !request.tools().is_empty()) {
        assert!(is_from(request, GO), "the user's request was lost");
    }
}

fn overflows(server: &ModelServer) -> usize {
    server.requests().iter().filter(|request| request.body.len() / 4 > WINDOW).count()
}

#[test]
fn three_hundred_steps_stay_inside_a_32k_window() {
    let server = small_model(300, Reply::text("Counted a lot."));
    long_run(&server, &format!("context_window = {WINDOW}"));
    assert_eq!(overflows(&server), 0);
    let requests = server.requests();
    let summaries = requests.iter().filter(|request| request.tools().is_empty()).count();
    assert_eq!(requests.len() - summaries, 301);
    assert!((5..25).contains(&summaries), "{summaries} summaries");
    assert_has(&requests[requests.len() - 1].prompt(), &["Counted a lot.", "598\n599"]);
}

#[test]
fn an_unknown_window_is_learnt_from_the_first_refusal_even_if_no_summary_comes() {
    let server = small_model(120, Reply::status(400));
    long_run(&server, "");
    assert_eq!(overflows(&server), 1);
}

#[test]
fn a_conversation_that_was_killed_during_a_call_goes_on() {
    let server = ModelServer::script([bash("touch started; sleep 600"), done()]);
    let world = world(&server);
    let mut child = world.command(["run", "--approval", "auto", GO]).spawn().unwrap();
    wait_until("the command starts", || world.exists("started"));
    child.kill().unwrap();
    child.wait().unwrap();

    world.depute(["run", "--continue", "And then?"]).success();
    assert_has(&results(&server, GO)[0], &["result is unknown"]);
}

#[test]
fn a_prompt_that_no_model_took_is_not_remembered() {
    let server = ModelServer::script([done(), Reply::status(400), done()]);
    let world = world(&server);
    world.depute(["run", GO]).success();
    world.depute(["run", "--continue", "Spoiler."]).exits(1);
    world.depute(["run", "--continue", "And then?"]).success();
    let last = server.requests().last().unwrap().prompt();
    assert!(last.contains(GO) && !last.contains("Spoiler."), "{last}");
}
