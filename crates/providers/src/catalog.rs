//! Presets, tier defaults and what is known of each model, from `data/catalog.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use depute_protocol::{Effort, Usage};
use serde::Deserialize;

use crate::http::Preset;
use crate::{Price, TierModels};

const TEXT: &str = include_str!("../data/catalog.toml");
/// The models are most of the file and a run needs few of them, so each line is parsed on demand.
const MODELS_HEADING: &str = "\n[models]\n";

static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    let (head, models) = TEXT.split_once(MODELS_HEADING).expect("a test parses the catalogue");
    let mut catalog: Catalog = toml::from_str(head).expect("a test parses the catalogue");
    let lines = models.lines().filter_map(|line| line.strip_prefix('"')?.split_once("\" = "));
    catalog.models = lines.map(|(id, facts)| (id, (facts, Default::default()))).collect();
    catalog
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Catalog {
    presets: Vec<Preset>,
    tiers: BTreeMap<String, TierModels>,
    aliases: BTreeMap<String, BTreeMap<String, String>>,
    #[serde(skip)]
    models: BTreeMap<&'static str, (&'static str, std::sync::OnceLock<ModelFacts>)>,
}

/// What is known of a model.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelFacts {
    /// Its list price.
    pub price: Option<Price>,
    /// What a long prompt does to that price.
    pub long: Option<Surcharge>,
    /// Its context window in tokens.
    pub window: Option<u64>,
    /// The most tokens in one reply.
    pub max_output: Option<u64>,
    /// The efforts that it accepts, where known.
    pub efforts: Option<Vec<Effort>>,
}

/// Factors on a whole request's price once its prompt passes a size.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Surcharge {
    /// The size, in tokens.
    pub above: u64,
    /// The factor on prompt tokens, cached or not.
    pub input: f64,
    /// The factor on reply tokens.
    pub output: f64,
}

impl ModelFacts {
    /// What these tokens cost in USD at the list price.
    pub fn cost(&self, usage: Usage) -> Option<f64> {
        let price = self.price?;
        let long = self.long.filter(|long| usage.prompt_tokens() > long.above);
        let (input_factor, output_factor) = long.map_or((1.0, 1.0), |it| (it.input, it.output));
        let input = usage.input_tokens as f64 * price.input
            + usage.cache_read_tokens as f64 * price.cache_read.unwrap_or(price.input)
            + usage.cache_write_tokens as f64 * price.cache_write.unwrap_or(price.input);
        let output = usage.output_tokens as f64 * price.output;
        Some((input * input_factor + output * output_factor) / 1e6)
    }
}

/// What the catalogue knows of a model, under its own id, a dated id, or a gateway's `vendor/model`.
pub fn model_facts(model: &str) -> Option<&'static ModelFacts> {
    let id = model.rsplit('/').next().unwrap_or(model);
    let is_date = |text: &str| text.len() == 8 && text.bytes().all(|byte| byte.is_ascii_digit());
    let id = id.rsplit_once('-').filter(|(_, end)| is_date(end)).map_or(id, |(id, _)| id);
    // Gateways write Claude's versions with a dot.
    let models = &CATALOG.models;
    let (text, facts) = models.get(id).or_else(|| models.get(id.replace('.', "-").as_str()))?;
    Some(facts.get_or_init(|| {
        let value = toml::de::ValueDeserializer::parse(text);
        value.and_then(ModelFacts::deserialize).expect("a test parses every model")
    }))
}

/// The model that a provider means by `model`, if that is one of its short names.
pub(crate) fn unaliased<'m>(provider_id: &str, model: &'m str) -> &'m str {
    CATALOG
        .aliases
        .get(provider_id)
        .and_then(|names| names.get(model))
        .map_or(model, String::as_str)
}

/// The default models of the provider with this id.
pub(crate) fn tiers(provider_id: &str) -> TierModels {
    CATALOG.tiers.get(provider_id).cloned().unwrap_or_default()
}

pub(crate) fn presets() -> &'static [Preset] {
    &CATALOG.presets
}

#[cfg(test)]
mod tests {
    use depute_protocol::Tier;

    use super::*;

    #[test]
    fn reading_by_line_finds_what_a_whole_parse_does() {
        #[derive(Deserialize)]
        struct Whole {
            models: BTreeMap<String, ModelFacts>,
        }
        let whole: Whole = toml::from_str(TEXT).unwrap();
        assert!(whole.models.len() > 20);
        for (id, facts) in &whole.models {
            assert_eq!(model_facts(id), Some(facts), "{id}");
        }
    }

    #[test]
    fn every_default_model_has_a_price() {
        for (provider, models) in &CATALOG.tiers {
            for model in Tier::ALL.iter().filter_map(|tier| models.get(*tier)) {
                assert!(
                    model_facts(unaliased(provider, model)).is_some_and(|it| it.price.is_some()),
                    "{provider} {model}"
                );
            }
        }
    }

    #[test]
    fn a_model_is_found_under_its_other_names_and_no_more() {
        let haiku = model_facts("claude-haiku-4-5");
        assert!(haiku.is_some());
        assert_eq!(model_facts("anthropic/claude-haiku-4.5"), haiku);
        assert_eq!(model_facts("claude-haiku-4-5-20251001"), haiku);
        assert_eq!(model_facts("claude-haiku-4-5-turbo"), None);
    }

    #[test]
    fn each_kind_of_token_has_its_price_and_long_prompts_cost_more() {
        let facts = ModelFacts {
            price: Some(Price {
                input: 1.0,
                output: 5.0,
                cache_read: Some(0.1),
                cache_write: None,
            }),
            long: Some(Surcharge { above: 3_000_000, input: 2.0, output: 1.5 }),
            ..ModelFacts::default()
        };
        let million = 1_000_000;
        let mut usage = Usage {
            input_tokens: million,
            cache_read_tokens: million,
            cache_write_tokens: million,
            output_tokens: million,
            estimated: false,
        };
        assert_eq!(facts.cost(usage), Some(7.1));
        usage.input_tokens += million;
        assert_eq!(facts.cost(usage), Some(13.7));
        assert_eq!(ModelFacts::default().cost(usage), None);
    }
}
