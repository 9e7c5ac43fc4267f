//! One attempt over HTTP, in whichever dialect the provider speaks.

use std::collections::HashMap;
use std::num::NonZeroU64;
use std::sync::Mutex;

use async_trait::async_trait;
use depute_protocol::{Effort, FailureClass, Message, Turn, Usage};
use reqwest::Response;

use super::stream::read_reply;
use super::transport::Transport;
use super::wire::{self, Body, Decoded, Dialect, Omit, Request};
use super::{Flavor, anthropic, chat, errors, local, responses};
use crate::backend::most_tokens;
use crate::{
    Api, Backend, Call, Failure, ProviderSettings, Reply, Served, estimate_prompt_tokens, locked,
};

const SMALLEST_WINDOW: u64 = 256;

pub(super) struct HttpBackend {
    provider_id: String,
    dialect: &'static dyn Dialect,
    flavor: Flavor,
    transport: Transport,
    limit: Option<u64>,
    has_configured_window: bool,
    /// What each model has been seen to reject, at each effort.
    omissions: Mutex<HashMap<(String, Option<Effort>), Omit>>,
}

#[async_trait]
impl Backend for HttpBackend {
    async fn call(&self, call: Call<'_>) -> Result<Reply, Failure> {
        let mut request = Request {
            call,
            provider_id: &self.provider_id,
            flavor: self.flavor,
            configured_limit: self.limit,
            omit: locked(&self.omissions).get(&setting(&call)).copied().unwrap_or_default(),
            tag: self.dialect.tag(),
        };
        let response = self.send(&mut request).await?;
        let mut decoder = self.dialect.decoder();
        let end = read_reply(response, decoder.as_mut(), &call).await;
        let usage = decoder.usage();
        let checked = async {
            let how = end?;
            let decoded = decoder.finish().unwrap_or_else(|| Err(errors::dropped(&how)))?;
            if let Some(usage) = usage {
                self.check_whole(&request, &decoded, usage).await?;
            }
            Ok(decoded)
        };
        let Decoded { text, calls, native, cost_usd, .. } =
            checked.await.map_err(|failure: Failure| failure.with_usage(usage))?;
        let turn = Turn { text, calls, native: request.keep(native) };
        Ok(Reply { turn, usage, cost_usd, model: None })
    }

    async fn probe(&self, model: Option<&str>) -> Result<Served, Failure> {
        let mut served = self.loaded(model).await?;
        if self.flavor != Flavor::LlamaServer && !self.has_configured_window {
            served.context_window.get_or_insert(local::DEFAULT_WINDOW);
        }
        Ok(served)
    }
}

impl HttpBackend {
    pub fn new(
        provider_id: &str,
        api: Api,
        flavor: Flavor,
        transport: Transport,
        settings: &ProviderSettings,
    ) -> Self {
        Self {
            provider_id: provider_id.to_owned(),
            dialect: match api {
                Api::OpenAiChat => &chat::Chat,
                Api::OpenAiResponses => &responses::Responses,
                Api::Anthropic => &anthropic::Anthropic,
            },
            flavor,
            transport,
            limit: settings.max_output_tokens.map(NonZeroU64::get),
            has_configured_window: settings.context_window.is_some(),
            omissions: Mutex::default(),
        }
    }

    /// Sends the request, and again without any optional part that the server rejects by name. A
    /// rejected request costs nothing, and no catalogue knows every server.
    async fn send(&self, request: &mut Request<'_>) -> Result<Response, Failure> {
        let headers = self.headers();
        loop {
            let failure = match self.transport.post(Body::of(self.dialect, request), &headers).await
            {
                Ok(response) => return Ok(response),
                Err(failure) => failure,
            };
            let Some(omit) = omit_rejected(request, &failure) else {
                request.call.paid_output_tokens =
                    Some(lower_cap(request, &failure).ok_or(failure)?);
                continue;
            };
            request.omit = omit;
            // Native turns are rejected for one conversation's sake, not for the model's.
            let lasting = Omit { native: false, ..request.omit };
            locked(&self.omissions).insert(setting(&request.call), lasting);
        }
    }

    /// What a local server has at this moment.
    async fn loaded(&self, model: Option<&str>) -> Result<Served, Failure> {
        match self.flavor {
            Flavor::Ollama => local::ollama(&self.transport, model).await,
            Flavor::LmStudio => local::lm_studio(&self.transport, model).await,
            _ => local::llama_server(&self.transport, model).await,
        }
    }

    fn headers(&self) -> Vec<(&str, &str)> {
        let names =
            [("openai-organization", "OPENAI_ORG_ID"), ("openai-project", "OPENAI_PROJECT_ID")];
        let value = |(header, name)| Some((header, self.transport.environment().get(name)?));
        names.into_iter().filter(|_| self.flavor == Flavor::Openai).filter_map(value).collect()
    }

    /// Catches the servers that cut a prompt or a reply and say nothing.
    async fn check_whole(
        &self,
        request: &Request<'_>,
        decoded: &Decoded,
        usage: Usage,
    ) -> Result<(), Failure> {
        let call = &request.call;
        let total = usage.prompt_tokens() + usage.output_tokens;
        let fills = |window: Option<u64>| window.is_some_and(|window| total + 1 >= window);
        if matches!(self.flavor, Flavor::Ollama | Flavor::LmStudio) {
            let expected = estimate_prompt_tokens(call.prompt);
            let lost_most = expected > 1024 && usage.prompt_tokens() < expected / 3;
            // The window of a model that was not yet loaded was a guess, and can be read now.
            let most = most_tokens(call.prompt);
            let loaded = match most > SMALLEST_WINDOW {
                true => self.loaded(Some(call.model)).await.ok().and_then(|it| it.context_window),
                false => None,
            };
            let was_smaller = loaded.is_some_and(|window| most > window);
            if lost_most || was_smaller || fills(loaded.or(call.context_window)) {
                let message = "the server dropped part of the prompt to fit its window";
                return Err(Failure::new(FailureClass::ContextTooLong, message));
            }
        }
        if decoded.hides_cut_off {
            // llama-server's windows are multiples of 256, so most replies need no question.
            let window = if (total + 1) % 256 <= 1 {
                self.loaded(Some(call.model)).await.ok().and_then(|served| served.context_window)
            } else {
                None
            };
            let reached_limit =
                request.limit(None).is_some_and(|limit| usage.output_tokens >= limit);
            if reached_limit || fills(window.or(call.context_window)) {
                return Err(wire::cut_off());
            }
        }
        Ok(())
    }
}

fn setting(call: &Call<'_>) -> (String, Option<Effort>) {
    (call.model.to_owned(), call.effort)
}

/// The cap to try next, if `failure` says that the budget's is more than the model can write.
fn lower_cap(request: &Request<'_>, failure: &Failure) -> Option<u64> {
    const LOWEST: u64 = 1000;
    const SIGNS: &[&str] = &["max_tokens", "max_output_tokens", "completion"];

    let is_rejection =
        matches!(failure.class, FailureClass::BadRequest | FailureClass::ContextTooLong);
    let is_blamed = is_rejection && SIGNS.iter().any(|sign| failure.message.contains(sign));
    Some(request.call.paid_output_tokens? / 2).filter(|half| is_blamed && *half >= LOWEST)
}

/// What to leave out next, if `failure` blames an optional part that `request` has.
fn omit_rejected(request: &Request<'_>, failure: &Failure) -> Option<Omit> {
    const HISTORY: &[&str] = &["bound to a different", "signature", "encrypted", "rs_", "messages"];
    const EFFORT: &[&str] = &["effort", "output_config", "reasoning", "think"];
    const EXTRAS: &[&str] =
        &["stream_options", "cache_control", "prompt_cache", "provideroptions", "encrypted"];

    if failure.class != FailureClass::BadRequest {
        return None;
    }
    let message = failure.message.to_lowercase();
    let blames = |signs: &[&str]| signs.iter().any(|sign| message.contains(sign));
    let replays = request.call.prompt.messages.iter().any(
        |message| matches!(message, Message::Assistant(turn) if request.native(turn).is_some()),
    );
    let omit = request.omit;
    if !omit.max_tokens && blames(&["max_completion_tokens"]) {
        Some(Omit { max_tokens: true, ..omit })
    } else if replays && blames(HISTORY) {
        Some(Omit { native: true, ..omit })
    } else if request.effort().is_some() && blames(EFFORT) {
        Some(Omit { effort: true, ..omit })
    } else if !omit.extras && blames(EXTRAS) {
        Some(Omit { extras: true, ..omit })
    } else {
        None
    }
}
