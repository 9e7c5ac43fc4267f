//! Tier defaults and what is known of each model, from `data/catalog.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use depute_protocol::Effort;
use serde::Deserialize;

use crate::{Price, TierModels};

static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    toml::from_str(include_str!("../data/catalog.toml")).expect("a test parses the catalogue")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Catalog {
    tiers: BTreeMap<String, TierModels>,
    models: BTreeMap<String, ModelFacts>,
}

/// What is known of a model.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelFacts {
    /// Its list price.
    pub price: Option<Price>,
    /// Its context window in tokens.
    pub window: Option<u64>,
    /// The most tokens in one reply.
    pub max_output: Option<u64>,
    /// The efforts that it accepts.
    pub efforts: Option<Vec<Effort>>,
}

/// What the catalogue knows of the model with this id.
pub fn model_facts(model: &str) -> Option<&'static ModelFacts> {
    CATALOG.models.get(model)
}

/// The default models of the provider with this id.
pub(crate) fn tiers(provider_id: &str) -> TierModels {
    CATALOG.tiers.get(provider_id).cloned().unwrap_or_default()
}
