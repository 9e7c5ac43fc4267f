//! `depute mcp`

use std::process::ExitCode;

use anyhow::Result;

use crate::args::Globals;
use crate::config::{self, ProjectConfig};
use crate::context::Paths;
use crate::mcp;
use crate::terminal::Signals;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(Args {}: Args, globals: &Globals) -> Result<ExitCode> {
    // The first call loads the config again, since the host may yet name another root.
    let paths = Paths::find(globals)?;
    let project = ProjectConfig::read(&paths).filter(ProjectConfig::is_trusted);
    let roles = config::load(&paths, project.as_ref())?.roles;
    super::block_on(async {
        let mut signals = Signals::listen()?;
        mcp::serve(globals.clone(), roles, signals.next()).await
    })?;
    Ok(ExitCode::SUCCESS)
}
