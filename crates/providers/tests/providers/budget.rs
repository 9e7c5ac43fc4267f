//! What a budget does to a call: who is ruled out, who waits, and the cap on the reply.

use std::sync::Arc;
use std::time::Duration;

use depute_protocol::RouteErrorKind;
use depute_providers::Kind;
use depute_testkit::{ModelServer, Reply, Request};
use tokio::time::Instant;

use crate::support::{APIS, Act, Books, KEY, Rig, clocked, fake, table, within};

/// A reply costs a dollar for 1,000 tokens.
const PRICE: &str = "prices.m = { input = 0, output = 1000 }";

fn limited(limit_usd: f64) -> Arc<Books> {
    Arc::new(Books { limit_usd: Some(limit_usd), ..Books::default() })
}

fn over(api: &str, server: &ModelServer, more: &str, limit_usd: f64) -> Rig {
    let config = table("p", api, server, more);
    Rig::build(&config, &[("TEST_KEY", KEY)], Vec::new(), limited(limit_usd))
}

fn cap(request: &Request) -> Option<u64> {
    let names = ["max_tokens", "max_completion_tokens", "max_output_tokens"];
    names.into_iter().find_map(|name| request.json()[name].as_u64())
}

#[tokio::test(start_paused = true)]
async fn the_budget_rules_a_provider_out_before_it_is_called() {
    let prices = "prefer_free = true\nproviders.a.billing = 'subscription'\n\
                  providers.a.prices.m = { input = 900, output = 900 }\n\
                  providers.b.prices.m = { input = 1, output = 1 }";
    for (limit, trail) in [(0.01, &["b"][..]), (0.0, &[])] {
        let rig = Rig::build(
            prices,
            &[],
            vec![fake("a", [Act::Answer]), fake("b", [Act::Answer])],
            limited(limit),
        );
        assert!(rig.ask().await.err().is_none_or(|error| error.kind == RouteErrorKind::Budget));
        assert_eq!(rig.trail(), trail);
    }
}

#[tokio::test]
async fn a_reply_is_capped_at_what_is_paid_for() {
    let with_limit = format!("{PRICE}\nmax_output_tokens = 2000");
    for api in APIS {
        for (more, limit_usd, expected) in
            [(PRICE, 3.0005, 3000), (PRICE, 1e6, 16_000), (&with_limit, 3.0, 2000)]
        {
            let server = ModelServer::always(Reply::text("ok"));
            over(api, &server, more, limit_usd).ask().await.unwrap();
            assert_eq!(cap(&server.requests()[0]), Some(expected), "{api}");
        }
    }
    let server = ModelServer::always(Reply::text("ok"));
    over("openai-chat", &server, "billing = 'free'", 0.0).ask().await.unwrap();
    assert_eq!(cap(&server.requests()[0]), None);
}

#[tokio::test]
async fn a_cap_that_the_server_rejects_is_renamed_or_lowered_and_never_dropped() {
    let server =
        ModelServer::new(|request| match request.json()["max_completion_tokens"].as_u64() {
            None => Reply::status(400).body("Use 'max_completion_tokens' instead of 'max_tokens'"),
            Some(4097..) => Reply::status(400).body("max_completion_tokens is too large"),
            Some(_) => Reply::text("ok"),
        });
    over("openai-chat", &server, PRICE, 1e6).ask().await.unwrap();
    let caps: Vec<_> = server.requests().iter().map(|it| cap(it).unwrap()).collect();
    assert_eq!(caps, [16_000, 16_000, 8000, 4000]);
}

#[tokio::test]
async fn a_cli_that_is_paid_by_the_token_must_afford_its_longest_reply() {
    for (billing, limit_usd, is_called) in
        [("metered", 1.0, false), ("metered", 1.5, true), ("subscription", 1.0, true)]
    {
        let mut cli = fake("a", [Act::Answer]);
        cli.description.kind = Kind::Cli;
        let config = format!("[providers.a]\nbilling = '{billing}'\nmodels.low = 'gpt-6.2-sol'");
        let rig = Rig::build(&config, &[], vec![cli], limited(limit_usd));
        assert_eq!(rig.ask().await.is_ok(), is_called);
    }
}

#[tokio::test(start_paused = true)]
async fn a_budget_that_others_hold_is_waited_for_but_not_for_ever() {
    for (held_for, expected) in [(8, (None, 13)), (99, (Some(RouteErrorKind::Budget), 10))] {
        let held_until = Some(Instant::now() + Duration::from_secs(held_for));
        let books = Arc::new(Books { limit_usd: Some(9.0), held_until, ..Books::default() });
        let fakes = vec![fake("a", [Act::Think(5)])];
        let rig = Rig::build(&format!("[providers.a]\n{PRICE}"), &[], fakes, books);
        let (answer, seconds) = clocked(rig.say(&within(10), "hi")).await;
        assert_eq!((answer.err().map(|error| error.kind), seconds), expected);
    }
}
