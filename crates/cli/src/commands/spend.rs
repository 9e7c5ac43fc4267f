//! `depute spend`

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, _: &crate::context::Context) -> anyhow::Result<std::process::ExitCode> {
    anyhow::bail!("`depute spend` is not built yet")
}
