//! `cargo xtask dist`: the release archive for this platform.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use sha2::{Digest, Sha256};

use crate::workspace::{Metadata, linked_into};
use crate::{output, root};

pub const LICENCES: [&str; 2] = ["LICENSE-MIT", "LICENSE-APACHE"];

/// What `depute generate` prints, and where it goes: laid out like `/usr/local` and `~/.local`.
const GENERATED: [(&str, &str); 5] = [
    ("man", "share/man/man1/depute.1"),
    ("bash", "share/bash-completion/completions/depute"),
    ("zsh", "share/zsh/site-functions/_depute"),
    ("fish", "share/fish/vendor_completions.d/depute.fish"),
    ("config-schema", "share/depute/depute.schema.json"),
];

#[derive(clap::Args)]
pub struct Args {
    /// Pack this binary instead of building one
    #[arg(long, value_name = "PATH")]
    depute: Option<PathBuf>,
}

/// Prints the paths of the archive and its checksum.
pub fn run(args: &Args) -> Result<()> {
    let workspace = Metadata::members(&root())?;
    let version = &workspace.package("depute")?.version;
    let binary = args.depute.clone().map_or_else(crate::release_binary, Ok)?;
    let platform = output(Command::new("rustc").args(["--print", "host-tuple"]))?.trim().to_owned();
    let name = format!("depute-{version}-{platform}");

    let staging = tempfile::tempdir()?;
    stage(&staging.path().join(&name), &binary, version, &platform)?;
    crate::run(Command::new("chmod").args(["-R", "a+rX,go-w", &name]).current_dir(&staging))?;

    let dist = workspace.target_directory.join("dist");
    fs::create_dir_all(&dist)?;
    let archive = dist.join(format!("{name}.tar.gz"));
    let mut tar = Command::new("tar");
    if cfg!(target_os = "linux") {
        tar.args(["--owner=0", "--group=0", "--numeric-owner", "--sort=name"]);
    }
    // The variable keeps macOS from adding a `._` file for each entry.
    tar.env("COPYFILE_DISABLE", "1").arg("-czf").arg(&archive).arg(&name).current_dir(&staging);
    crate::run(&mut tar)?;

    let checksum = archive.with_added_extension("sha256");
    fs::write(&checksum, format!("{:x}  {name}.tar.gz\n", Sha256::digest(fs::read(&archive)?)))?;
    println!("{}\n{}", archive.display(), checksum.display());
    Ok(())
}

fn stage(top: &Path, binary: &Path, version: &str, platform: &str) -> Result<()> {
    let depute = top.join("bin/depute");
    fs::create_dir_all(top.join("bin"))?;
    fs::copy(binary, &depute)?;
    let ask = |args: &[&str]| output(Command::new(&depute).env_clear().args(args));
    let said = ask(&["--version"])?;
    ensure!(said.trim() == format!("depute {version}"), "the binary is {said:?}, not {version}");
    for (what, path) in GENERATED {
        write(&top.join(path), ask(&["generate", what])?)?;
    }

    let docs = top.join("share/doc/depute");
    let mut git = Command::new("git");
    git.current_dir(root()).args(["ls-files", "-z", "--", ":(glob)*.md", "docs"]).args(LICENCES);
    for path in output(&mut git)?.split_terminator('\0') {
        write(&docs.join(path), fs::read(root().join(path))?)?;
    }
    write(&docs.join("THIRD-PARTY-LICENSES"), third_party_licences(platform)?)
}

fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    Ok(fs::write(path, contents)?)
}

/// Most licences of the crates in the binary ask that their text goes with it.
fn third_party_licences(platform: &str) -> Result<String> {
    let linked = linked_into(&root(), "depute", &[])?;
    let mut notices = String::new();
    for package in Metadata::read(&root(), &["--filter-platform", platform])?.packages {
        let (name, version) = (package.name.clone(), package.version.clone());
        if package.source.is_none() || !linked.contains(&(name, version)) {
            continue;
        }
        let terms = package.license.as_deref().unwrap_or("see below");
        writeln!(notices, "==== {} {} ({terms})\n", package.name, package.version)?;
        let entries = package.folder().read_dir()?.map(|entry| Ok(entry?.path()));
        let mut files = entries.collect::<Result<Vec<_>>>()?;
        files.sort();
        for file in files.iter().filter(|file| is_licence(file)) {
            writeln!(notices, "{}", String::from_utf8_lossy(&fs::read(file)?))?;
        }
    }
    Ok(notices)
}

fn is_licence(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_uppercase();
    path.is_file() && ["LICEN", "COPYING", "NOTICE"].iter().any(|start| name.starts_with(start))
}
