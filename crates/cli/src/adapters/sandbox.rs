//! Fills the `Sandbox` port.

pub fn connect(
    _: &crate::context::Context,
) -> anyhow::Result<std::sync::Arc<dyn depute_agent_core::ports::Sandbox>> {
    anyhow::bail!("the Sandbox port is not built yet")
}
