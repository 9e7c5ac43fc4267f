//! Fills the `Models` port.

pub fn connect(
    _: &crate::context::Context,
    _: crate::adapters::Front,
) -> anyhow::Result<std::sync::Arc<dyn depute_agent_core::ports::Models>> {
    anyhow::bail!("the Models port is not built yet")
}
