//! `cargo xtask bench`: each subject prints a Markdown table from one side-by-side run.

mod ledger;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

type Subject = fn(depute: &Path) -> Result<()>;

const SUBJECTS: &[(&str, Subject)] = &[("ledger", ledger::run)];

#[derive(clap::Args)]
pub struct Args {
    /// What to measure [default: everything]
    subjects: Vec<String>,
    /// Measure this binary instead of building one
    #[arg(long, value_name = "PATH")]
    depute: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<()> {
    let known: Vec<&str> = SUBJECTS.iter().map(|(name, _)| *name).collect();
    for name in &args.subjects {
        ensure!(known.contains(&name.as_str()), "no subject {name:?}; choose from {known:?}");
    }
    let depute = match &args.depute {
        Some(path) => path.canonicalize()?,
        None => crate::release_binary()?,
    };
    for (name, measure) in SUBJECTS {
        if args.subjects.is_empty() || args.subjects.iter().any(|wanted| wanted == name) {
            println!("\n## {name}\n");
            measure(&depute)?;
        }
    }
    Ok(())
}
