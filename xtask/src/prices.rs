//! Rewrites the `[models]` lines of the provider catalogue from LiteLLM's price table.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;

const CATALOG: &str = "crates/providers/data/catalog.toml";
const HEADING: &str = "\n[models]\n";

#[derive(clap::Args)]
pub struct Args {
    /// A copy of model_prices_and_context_window.json. By default, pip fetches LiteLLM's package
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<()> {
    let table: Value = serde_json::from_slice(&match &args.from {
        Some(path) => std::fs::read(path).with_context(|| format!("cannot read {path:?}"))?,
        None => fetch()?,
    })?;
    let path = crate::root().join(CATALOG);
    let catalog = std::fs::read_to_string(&path)?;
    let (head, models) = catalog.split_once(HEADING).context("the catalogue has no [models]")?;
    let mut lines = Vec::new();
    for line in models.lines() {
        let id = line.split('"').nth(1).with_context(|| format!("no model id in {line:?}"))?;
        let entry = table.get(id).or_else(|| table.get(format!("gemini/{id}")));
        match entry.and_then(facts) {
            Some(facts) => lines.push(format!("\"{id}\" = {facts}\n")),
            None => {
                eprintln!("kept {id}, which the table lacks");
                lines.push(format!("{line}\n"));
            }
        }
        if let Some(date) = entry.and_then(|entry| entry["deprecation_date"].as_str()) {
            eprintln!("{id} ends on {date}");
        }
    }
    lines.sort();
    Ok(std::fs::write(path, format!("{head}{HEADING}{}", lines.concat()))?)
}

/// Unpacks the wheel, and runs none of it.
fn fetch() -> Result<Vec<u8>> {
    let folder = tempfile::tempdir()?;
    let install =
        ["-m", "pip", "install", "-q", "--no-deps", "--no-compile", "--only-binary=:all:"];
    crate::run(
        Command::new("python3").args(install).arg("--target").arg(folder.path()).arg("litellm"),
    )?;
    Ok(std::fs::read(folder.path().join("litellm/model_prices_and_context_window_backup.json"))?)
}

/// A table's entry as a TOML inline table, if it has a price.
fn facts(entry: &Value) -> Option<String> {
    let per_million = |name: &str| entry[name].as_f64().map(|usd| rounded(usd * 1e6));
    let (input, output) =
        (per_million("input_cost_per_token")?, per_million("output_cost_per_token")?);
    let price = inline([
        ("input", Some(input.to_string())),
        ("output", Some(output.to_string())),
        ("cache_read", per_million("cache_read_input_token_cost").map(|it| it.to_string())),
        ("cache_write", per_million("cache_creation_input_token_cost").map(|it| it.to_string())),
    ]);
    let long = entry.as_object()?.keys().find_map(|name| {
        let size = name.strip_prefix("input_cost_per_token_above_")?.strip_suffix("k_tokens")?;
        let long_output = per_million(&name.replace("input", "output")).unwrap_or(output);
        Some(inline([
            ("above", Some(format!("{size}000"))),
            ("input", Some(rounded(per_million(name)? / input).to_string())),
            ("output", Some(rounded(long_output / output).to_string())),
        ]))
    });
    let tokens = |name: &str| entry[name].as_f64().map(|count| count.to_string());
    Some(inline([
        ("price", Some(price)),
        ("long", long),
        ("window", tokens("max_input_tokens")),
        ("max_output", tokens("max_output_tokens")),
        ("efforts", Some(format!("{:?}", efforts(entry)))),
    ]))
}

fn efforts(entry: &Value) -> Vec<&'static str> {
    let flag = |effort: &str| entry[format!("supports_{effort}_reasoning_effort")].as_bool();
    // Older Claude models reason, but take no effort.
    let takes_effort = match entry["litellm_provider"].as_str() {
        Some("anthropic") => entry["supports_output_config"] == true,
        _ => entry["supports_reasoning"] == true,
    };
    // DeepSeek documents `max`, which the table does not flag.
    let is_deepseek = entry["litellm_provider"] == "deepseek";
    let accepts = |effort: &&str| {
        let usual = matches!(*effort, "low" | "medium" | "high") || is_deepseek && *effort == "max";
        takes_effort && flag(effort).unwrap_or(usual)
    };
    ["none", "minimal", "low", "medium", "high", "xhigh", "max"]
        .into_iter()
        .filter(accepts)
        .collect()
}

fn inline<const N: usize>(fields: [(&str, Option<String>); N]) -> String {
    let present =
        fields.into_iter().filter_map(|(name, value)| Some(format!("{name} = {}", value?)));
    format!("{{ {} }}", present.collect::<Vec<_>>().join(", "))
}

fn rounded(number: f64) -> f64 {
    (number * 1e6).round() / 1e6
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_entry_becomes_one_line_of_prices_per_million() {
        let entry = serde_json::json!({
            "input_cost_per_token": 1e-7, "output_cost_per_token": 5e-7,
            "input_cost_per_token_above_272k_tokens": 2e-7,
            "output_cost_per_token_above_272k_tokens": 7.5e-7,
            "max_input_tokens": 922000.0, "supports_reasoning": true,
            "supports_none_reasoning_effort": true,
        });
        assert_eq!(
            super::facts(&entry).unwrap(),
            "{ price = { input = 0.1, output = 0.5 }, long = { above = 272000, input = 2, \
             output = 1.5 }, window = 922000, efforts = [\"none\", \"low\", \"medium\", \"high\"] }"
        );
        assert_eq!(super::facts(&serde_json::json!({ "mode": "chat" })), None);
    }
}
