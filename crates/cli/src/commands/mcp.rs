//! `depute mcp`

use std::process::ExitCode;

use anyhow::Result;

use crate::args::Globals;
use crate::context::Paths;
use crate::{config, mcp};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(Args {}: Args, globals: &Globals) -> Result<ExitCode> {
    // The project's config waits for the first call, since the host may yet name another root.
    config::load(&Paths::find(globals)?, None)?;
    super::block_on(async { mcp::serve(globals.clone(), super::answer::interrupted()?).await })?;
    Ok(ExitCode::SUCCESS)
}
