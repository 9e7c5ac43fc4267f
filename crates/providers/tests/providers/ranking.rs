//! Who is asked, and in what order.

use std::sync::Arc;

use depute_protocol::{Billing, FailureClass, Message, Route, RouteErrorKind, Tier};
use depute_providers::{Availability, Kind, Provider};
use depute_testkit::{ModelServer, Reply, Usage};

use crate::support::{Act, Rig, fail, fake};

const PRICES: &str = "
    providers.unpriced = {}
    providers.reader.prices.m = { input = 0.1, output = 5 }
    providers.writer.prices.m = { input = 1, output = 2 }
    providers.plan = { billing = 'subscription', prices.m = { input = 9, output = 9 } }
    providers.gift.prices.m = { input = 0, output = 0 }";

/// Everyone fails, so the trail is the whole order.
async fn order(route: Route, prompt_bytes: usize) -> Vec<String> {
    let ids = ["unpriced", "reader", "writer", "plan", "gift"];
    let fakes = ids.map(|id| fake(id, [fail(FailureClass::BadOutput)]));
    let rig = Rig::build(PRICES, &[], fakes.into(), Arc::default());
    rig.say(&route, &"x".repeat(prompt_bytes)).await.unwrap_err();
    rig.attempts().into_iter().map(|attempt| attempt.provider_id).collect()
}

fn named(id: &str) -> Route {
    Route { provider_id: Some(id.into()), ..Route::default() }
}

fn text_only(id: &str, kind: Kind, availability: Availability) -> Provider {
    let mut provider = fake(id, [Act::Answer]);
    let about = &mut provider.description;
    (about.kind, about.tools, about.availability) = (kind, false, availability);
    about.billing = if kind == Kind::Embedded { Billing::Free } else { Billing::Subscription };
    provider
}

fn on() -> Availability {
    Availability::On("found".into())
}

#[tokio::test]
async fn the_order_follows_billing_then_this_requests_cost() {
    assert_eq!(order(Route::default(), 10).await, ["gift", "plan", "writer", "reader", "unpriced"]);
    assert_eq!(
        order(Route::default(), 400_000).await,
        ["gift", "plan", "reader", "writer", "unpriced"]
    );
    let by_price = Route { prefer_free: Some(false), ..Route::default() };
    assert_eq!(order(by_price, 10).await, ["gift", "writer", "reader", "plan", "unpriced"]);
    let again =
        Route { first: Some("reader".into()), skip: vec!["gift".into()], ..Route::default() };
    assert_eq!(order(again, 10).await, ["reader", "plan", "writer", "unpriced"]);
    assert_eq!(order(named("writer"), 10).await, ["writer"]);
}

#[tokio::test]
async fn a_price_belongs_to_one_model_of_one_provider() {
    let config = "providers.plan.billing = 'subscription'
        [providers.mixed]
        models.high = 'big'
        prices = { m = { input = 0, output = 0 }, big = { input = 1, output = 1 } }
        [providers.gift]
        models.low = 'f'
        prices.f = { input = 0, output = 0 }";
    let fakes = ["plan", "mixed", "gift"].map(|id| fake(id, [Act::Answer]));
    let rig = Rig::build(config, &[], fakes.into(), Arc::default());
    let first = rig.ask().await.unwrap().attempt;
    assert_eq!((&*first.provider_id, first.billing), ("mixed", Billing::Free));
    // The first is a short name that only the Gemini CLI takes.
    for (id, model) in [("mixed", "pro"), ("gift", "unlisted")] {
        let route = Route { model: Some(model.into()), ..named(id) };
        assert_eq!(rig.say(&route, "hi").await.unwrap().attempt.cost_usd, None, "{model}");
    }
}

#[tokio::test]
async fn a_provider_is_found_by_its_name_too() {
    let mut copilot = fake("copilot", [Act::Answer]);
    copilot.description.name = "GitHub Copilot".into();
    let rig = Rig::of(vec![copilot]).with(|it| it.pinned("COPILOT", "x"));
    for name in ["Copilot", "github-copilot", "GitHub Copilot"] {
        assert_eq!(rig.say(&named(name), "hi").await.unwrap().attempt.model, "x");
    }
}

#[tokio::test]
async fn cost_is_the_providers_counts_at_the_configured_prices() {
    let usage = Usage { input: 3_000_000, cached: 1_000_000, output: 500_000 };
    for api in crate::support::APIS {
        let server = ModelServer::always(Reply::text("ok").usage(usage));
        let more = "models.high = 'big'\nprices.big = { input = 10, output = 20 }\n\
                    prices.m = { input = 1, output = 4, cache_read = 0.5 }";
        let attempt = Rig::over(api, &server, more).ask().await.unwrap().attempt;
        assert_eq!((attempt.cost_usd, attempt.high_tier_cost_usd), (Some(4.5), Some(40.0)));
    }
}

#[tokio::test]
async fn a_roles_model_goes_first_where_it_is_listed_and_the_tier_takes_over() {
    let server = ModelServer::script([Reply::status(404), Reply::text("ok"), Reply::text("ok")]);
    let url = server.origin();
    let variables = [("ANTHROPIC_API_KEY", "k"), ("ANTHROPIC_BASE_URL", &url)];
    let rig = Rig::new("[providers.anthropic]", &variables);
    for model in ["claude-haiku-4-5", "listed-nowhere"] {
        rig.say(&Route { model: Some(model.into()), ..Route::default() }, "hi").await.unwrap();
    }
    let models: Vec<_> = server.requests().iter().map(|it| it.model().to_owned()).collect();
    assert_eq!(models, ["claude-haiku-4-5", "claude-haiku-5-5", "claude-haiku-5-5"]);
}

#[tokio::test]
async fn a_pin_takes_every_route_that_names_no_other_provider() {
    let rig = Rig::of(vec![fake("a", [Act::Answer]), fake("b", [Act::Answer])]);
    let rig = rig.with(|it| it.pinned("b", "vendor/x"));
    let role = Route { tier: Tier::High, model: Some("m".into()), ..Route::default() };
    for (route, expected) in [(role, "b vendor/x"), (named("b"), "b vendor/x"), (named("a"), "a m")]
    {
        let attempt = rig.say(&route, "hi").await.unwrap().attempt;
        assert_eq!(format!("{} {}", attempt.provider_id, attempt.model), expected);
    }
}

#[tokio::test]
async fn a_prompt_skips_a_window_that_is_too_small() {
    let fakes = || vec![fake("a", [Act::Answer]), fake("b", [Act::Answer])];
    let windows = "providers.a.context_window = 100\nproviders.b.context_window = 1000";
    let rig = Rig::build(windows, &[], fakes(), Arc::default());
    let done = rig.say(&Route::default(), &"x".repeat(1000)).await.unwrap();
    assert_eq!(done.context_window, Some(1000));
    let error = rig.say(&Route::default(), &"x".repeat(5000)).await.unwrap_err();
    assert_eq!((error.kind, rig.trail()), (RouteErrorKind::ContextTooLong, vec!["b".to_owned()]));
}

#[tokio::test]
async fn the_embedded_model_serves_when_named_or_alone_and_never_as_a_fallback() {
    let missing = || text_only("cli", Kind::Cli, Availability::Missing("not on PATH".into()));
    let opt_in = || text_only("cli", Kind::Cli, Availability::OptIn("its terms".into()));
    let failing = || fake("a", [fail(FailureClass::BadOutput)]);
    let both_free = "[providers.embedded]\n[providers.a]\nbilling = 'free'";
    let medium = Route { tier: Tier::Medium, ..Route::default() };
    let after_another = Route { skip: vec!["a".into()], ..Route::default() };
    for (case, (config, other, is_command_line, route, serves)) in [
        ("", missing(), true, Route::default(), true),
        ("", missing(), false, Route::default(), false),
        ("", missing(), true, medium, false),
        ("", opt_in(), true, Route::default(), false),
        ("", failing(), true, Route::default(), false),
        ("", failing(), false, named("embedded"), true),
        ("[providers.embedded]", failing(), false, Route::default(), true),
        (both_free, failing(), true, Route::default(), false),
        (both_free, failing(), true, after_another, false),
    ]
    .into_iter()
    .enumerate()
    {
        let fakes = vec![other, text_only("embedded", Kind::Embedded, on())];
        let rig = Rig::build(config, &[], fakes, Arc::default());
        let rig = rig.with(|it| if is_command_line { it.with_last_resort() } else { it });
        assert_eq!(rig.say(&route, "hi").await.is_ok(), serves, "case {case}");
    }
}

#[tokio::test]
async fn with_no_candidate_the_error_says_what_would_give_one() {
    let fakes = vec![
        text_only("codex", Kind::Cli, on()),
        text_only("claude", Kind::Cli, Availability::OptIn("its terms".into())),
    ];
    let rig = Rig::build("[providers.openai]", &[], fakes, Arc::default());
    let errors = [
        rig.step(&[Message::User("go".into())]).await,
        rig.say(&Route { tier: Tier::High, ..Route::default() }, "hi").await,
        rig.say(&named("claude"), "hi").await,
        rig.say(&named("openai"), "hi").await,
        rig.say(&named("nope"), "hi").await,
    ];
    insta::assert_snapshot!(errors.map(|it| it.unwrap_err().message).join("\n\n"));
    assert!(rig.trail().is_empty());
}

#[tokio::test]
async fn a_depute_under_another_deputes_cli_calls_nobody() {
    let rig =
        Rig::build("", &[("DEPUTE_DEPTH", "1")], vec![fake("a", [Act::Answer])], Arc::default());
    assert!(rig.ask().await.unwrap_err().message.contains("DEPUTE_DEPTH"));
    let report = rig.registry.report(true).await;
    assert!(report.providers[0].check.as_ref().unwrap().detail.contains("DEPUTE_DEPTH"));
}
