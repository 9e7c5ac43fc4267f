//! The `depute` command: it parses arguments, loads config, wires the crates and renders.

mod adapters;
mod args;
mod commands;
mod config;
mod context;
mod failure;
mod hosts;
mod mcp;
mod terminal;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    depute_sandbox::launcher_hook();
    commands::run(args::Cli::parse()).unwrap_or_else(|error| failure::report(&error))
}
