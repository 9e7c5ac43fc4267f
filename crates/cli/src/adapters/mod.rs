//! Fills the core's ports from the library crates. Connecting does no I/O that can wait.

pub mod editor;
pub mod files;
pub mod ledger;
pub mod models;
pub mod policy;
pub mod sandbox;

use anyhow::Result;
use depute_agent_core::ports::Ports;
use depute_protocol::ApprovalMode;

use crate::context::Context;

/// Where requests come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Front {
    CommandLine,
    Mcp,
}

/// `trust`, unless it is empty, replaces the configured and default lists.
pub fn ports(
    context: &Context,
    front: Front,
    approval: ApprovalMode,
    trust: &[String],
) -> Result<Ports> {
    Ok(Ports {
        editor: editor::connect(context)?,
        files: files::connect(context)?,
        ledger: ledger::connect(context)?,
        locks: files::locks(context)?,
        models: models::connect(context, front)?,
        policy: policy::connect(context, approval, trust)?,
        sandbox: sandbox::connect(context)?,
    })
}
