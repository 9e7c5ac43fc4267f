//! `depute generate`

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, _: &crate::args::Globals) -> anyhow::Result<std::process::ExitCode> {
    anyhow::bail!("`depute generate` is not built yet")
}
