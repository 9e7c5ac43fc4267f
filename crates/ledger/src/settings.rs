//! The `[ledger]` and `[budget]` tables of the configuration.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

/// The retention limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "LedgerSettings")]
pub struct Settings {
    /// Days for which a finished task can be inspected and undone, and a conversation continued.
    pub keep_days: NonZeroU32,
    /// Past this size in MiB, the oldest history goes early. The last 24 hours always stay.
    pub max_mib: NonZeroU32,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            keep_days: const { NonZeroU32::new(30).unwrap() },
            max_mib: const { NonZeroU32::new(512).unwrap() },
        }
    }
}

/// The limits on spend.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    /// The most, in USD, for one task with all that it delegates. A wave is one task.
    #[serde(deserialize_with = "dollars", skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub per_task_usd: Option<f64>,
    /// The most, in USD, for one local calendar day, over all workspaces.
    #[serde(deserialize_with = "dollars", skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub per_day_usd: Option<f64>,
}

impl Budget {
    /// Whether there is any limit.
    pub fn is_set(&self) -> bool {
        self.per_task_usd.is_some() || self.per_day_usd.is_some()
    }
}

fn dollars<'de, D: Deserializer<'de>>(input: D) -> Result<Option<f64>, D::Error> {
    match Option::<f64>::deserialize(input)? {
        Some(usd) if !is_amount(usd) => {
            Err(de::Error::custom(format!("{usd} is not an amount in USD; use 0 or more")))
        }
        amount => Ok(amount),
    }
}

pub(crate) fn is_amount(usd: f64) -> bool {
    usd.is_finite() && usd >= 0.0
}
