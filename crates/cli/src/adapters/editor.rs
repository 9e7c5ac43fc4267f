//! Fills the `Editor` port.

pub fn connect(
    _: &crate::context::Context,
) -> anyhow::Result<std::sync::Arc<dyn depute_agent_core::ports::Editor>> {
    anyhow::bail!("the Editor port is not built yet")
}
