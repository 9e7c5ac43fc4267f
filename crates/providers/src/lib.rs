//! Finds AI CLIs and model APIs, ranks them by cost, calls them and falls back.

mod backend;
mod catalog;
pub mod cli;
#[cfg(feature = "embedded")]
pub mod embedded;
mod environment;
mod failure;
mod provider;
mod settings;

pub use backend::{Backend, Call, Reply, Served, estimate_prompt_tokens, estimate_tokens};
pub use catalog::{ModelFacts, model_facts};
pub use environment::Environment;
pub use failure::{Failure, classify};
pub use provider::{Availability, Description, Kind, Provider};
pub use settings::{Api, Price, ProviderSettings, Settings, TierModels};
