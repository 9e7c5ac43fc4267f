//! `depute spend`

use std::io::{self, Write};
use std::process::ExitCode;

use depute_ledger::{SpendReport, SpendTotal};

use crate::context::Context;
use crate::terminal::{self, Table};

#[derive(clap::Args)]
pub struct Args {
    /// How many days to show; 1 is today
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
    days: u32,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args, context: &Context) -> anyhow::Result<ExitCode> {
    let report = context.ledger.spend(args.days)?;
    if args.json {
        terminal::print_json(&report)?;
    } else {
        print(&mut io::stdout().lock(), &report, args.days)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn print(out: &mut impl Write, report: &SpendReport, days: u32) -> io::Result<()> {
    match (&report.lines[..], days) {
        ([], 1) => writeln!(out, "No model was called today.")?,
        ([], _) => writeln!(out, "No model was called in the last {days} days.")?,
        (lines, _) => {
            let rows = (lines.iter())
                .map(|line| row([&line.day, &line.provider_id, line.tier.name()], &line.total))
                .chain([row(["total", "", ""], &report.total)]);
            Table::new([
                "DAY",
                "PROVIDER",
                "TIER",
                ">CALLS",
                ">TOKENS IN",
                ">TOKENS OUT",
                ">COST",
                ">ON HIGH TIER",
            ])
            .print(out, rows)?;
        }
    }
    let mut notes = Vec::new();
    if report.total.estimated_calls > 0 {
        notes.push("~ includes estimates, where a provider gave no token counts.".to_owned());
    }
    if report.total.cost.unpriced_calls + report.total.high_tier_cost.unpriced_calls > 0 {
        notes.push(
            "For unknown costs, add the model to its provider's `prices` in the config.".into(),
        );
    }
    if let Some(limit) = report.budget.per_day_usd {
        notes.push(format!("Today's budget: ${:.4} of ${limit} used.", report.used_today_usd));
        if report.held_usd > 0.0 {
            notes.push(format!("Calls in flight may add up to ${:.4}.", report.held_usd));
        }
    }
    if notes.is_empty() { Ok(()) } else { writeln!(out, "\n{}", notes.join("\n")) }
}

fn row([day, provider, tier]: [&str; 3], total: &SpendTotal) -> [String; 8] {
    let mark = if total.estimated_calls > 0 { "~" } else { "" };
    [
        day.into(),
        provider.into(),
        tier.into(),
        total.calls.to_string(),
        format!("{mark}{}", total.prompt_tokens),
        format!("{mark}{}", total.completion_tokens),
        total.cost.to_string(),
        total.high_tier_cost.to_string(),
    ]
}
