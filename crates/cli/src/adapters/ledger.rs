//! Fills the `Ledger` port.

pub fn connect(
    _: &crate::context::Context,
) -> anyhow::Result<std::sync::Arc<dyn depute_agent_core::ports::Ledger>> {
    anyhow::bail!("the Ledger port is not built yet")
}
