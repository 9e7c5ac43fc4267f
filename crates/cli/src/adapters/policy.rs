//! Fills the `Policy` port.

pub fn connect(
    _: &crate::context::Context,
    _: depute_protocol::ApprovalMode,
    _trust: &[String],
) -> anyhow::Result<std::sync::Arc<dyn depute_agent_core::ports::Policy>> {
    anyhow::bail!("the Policy port is not built yet")
}
