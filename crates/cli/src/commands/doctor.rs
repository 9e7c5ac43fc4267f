//! `depute doctor`

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, _: &crate::args::Globals) -> anyhow::Result<std::process::ExitCode> {
    anyhow::bail!("`depute doctor` is not built yet")
}
