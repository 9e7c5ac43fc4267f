//! `depute subtask`

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, _: &crate::context::Context) -> anyhow::Result<std::process::ExitCode> {
    anyhow::bail!("`depute subtask` is not built yet")
}
