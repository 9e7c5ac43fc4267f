//! The providers together: who may serve a request, in what order, and what happens on failure.

mod attempt;
mod contender;
mod entry;
mod explain;
mod health;
mod rank;
mod report;
mod router;
mod secrets;

use std::sync::Arc;

use depute_protocol::{Completion, EventKind, Prompt, Route, RouteError, TaskKey};

use self::entry::Entry;
pub use self::report::{Check, Choice, ProviderReport, Report};
use self::secrets::Secrets;
use crate::{Accounts, Environment, Provider, Settings, SettingsError, cli};

/// Ranks providers by cost, calls them and falls back.
pub struct Registry {
    entries: Vec<Entry>,
    accounts: Arc<dyn Accounts>,
    secrets: Secrets,
    discover: bool,
    is_nested: bool,
    prefer_free: bool,
    pin: Option<Pin>,
    embedded_is_last_resort: bool,
}

struct Pin {
    provider_id: String,
    model: String,
}

/// One request for a model's turn.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// The task that pays. With none, nothing is reserved or recorded.
    pub task: Option<TaskKey>,
    /// Who may answer.
    pub route: &'a Route,
    /// What the model is shown.
    pub prompt: Prompt<'a>,
    /// Takes streamed text, and the start and end of every attempt.
    pub emit: &'a (dyn Fn(EventKind) + Sync),
}

impl Registry {
    /// Registers `providers`, with `settings` laid over them. This does no I/O. Between equals, the
    /// earlier provider ranks first.
    pub fn new(
        settings: &Settings,
        environment: &Environment,
        providers: Vec<Provider>,
        accounts: Arc<dyn Accounts>,
    ) -> Result<Self, SettingsError> {
        settings.validate()?;
        let entries: Vec<_> =
            providers.into_iter().map(|it| Entry::new(it, settings, environment)).collect();
        let is_unknown = |id: &&String| entries.iter().all(|entry| entry.about.id != **id);
        if let Some(id) = settings.providers.keys().find(is_unknown) {
            let problem =
                "is not a built-in provider, so it needs `api` and `base_url`, or `command`";
            return Err(SettingsError::new(id, problem));
        }
        Ok(Self {
            secrets: Secrets::new(settings, &entries, environment),
            entries,
            accounts,
            discover: settings.discover,
            is_nested: cli::is_nested(environment),
            prefer_free: settings.prefer_free,
            pin: None,
            embedded_is_last_resort: false,
        })
    }

    /// Sends every route that names no other provider to this model.
    #[must_use]
    pub fn pinned(self, provider_id: &str, model: &str) -> Self {
        Self { pin: Some(Pin { provider_id: provider_id.into(), model: model.into() }), ..self }
    }

    /// Lets the embedded provider serve the low tier when no other provider is even installed.
    #[must_use]
    pub fn with_last_resort(self) -> Self {
        Self { embedded_is_last_resort: self.discover, ..self }
    }

    /// Gets a complete turn from the best provider that can give one. Dropping the future ends the
    /// attempt in flight, and records it as cancelled.
    pub async fn complete(&self, request: Request<'_>) -> Result<Completion, RouteError> {
        if self.is_nested {
            return Err(explain::nested());
        }
        router::complete(self, request).await
    }

    fn find(&self, id: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.about.id.eq_ignore_ascii_case(id))
    }
}
