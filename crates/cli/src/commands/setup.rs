//! `depute setup`

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, _: &crate::context::Context) -> anyhow::Result<std::process::ExitCode> {
    anyhow::bail!("`depute setup` is not built yet")
}
