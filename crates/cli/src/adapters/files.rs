//! Fills the `Files` port.

pub fn connect(
    _: &crate::context::Context,
) -> anyhow::Result<std::sync::Arc<dyn depute_agent_core::ports::Files>> {
    anyhow::bail!("the Files port is not built yet")
}

pub fn locks(
    _: &crate::context::Context,
) -> anyhow::Result<std::sync::Arc<dyn depute_agent_core::ports::Locks>> {
    anyhow::bail!("the Locks port is not built yet")
}
