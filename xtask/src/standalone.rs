//! Proves that the pure crates can be used on their own, as they are packaged.

use std::fmt::Write;
use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::workspace::{Metadata, linked_into};
use crate::{cargo, root, run};

const CRATES: [&str; 3] = ["depute-protocol", "depute-edits", "depute-approval"];

/// Makes a crate outside the workspace, whose tests are the examples in the packaged READMEs.
pub fn check() -> Result<()> {
    let workspace = Metadata::members(&root())?;
    let mut package = cargo();
    package.args(["package", "--no-verify", "--allow-dirty"]);
    run(package.args(CRATES.iter().flat_map(|name| ["--package", name])))?;

    let outside = tempfile::tempdir()?;
    let (mut dependencies, mut patches, mut source) = (String::new(), String::new(), String::new());
    for name in CRATES {
        let version = &workspace.package(name)?.version;
        let archive = workspace.target_directory.join(format!("package/{name}-{version}.crate"));
        // -m, since a package's fixed dates would make an earlier build look fresh.
        run(Command::new("tar").arg("-xmzf").arg(archive).current_dir(&outside))?;
        writeln!(dependencies, "{name} = \"={version}\"")?;
        writeln!(patches, "{name} = {{ path = \"../{name}-{version}\" }}")?;
        if name != CRATES[0] {
            writeln!(source, "#[doc = include_str!(\"../../{name}-{version}/README.md\")]")?;
            writeln!(source, "pub mod {} {{}}", name.replace('-', "_"))?;
        }
    }
    let user = outside.path().join("user");
    fs::create_dir_all(user.join("src"))?;
    fs::write(user.join("src/lib.rs"), source)?;
    let manifest = format!(
        "[package]\nname = \"user\"\nedition = \"2024\"\n[profile.dev]\ndebug = false\n\
         [dependencies]\n{dependencies}[patch.crates-io]\n{patches}"
    );
    fs::write(user.join("Cargo.toml"), manifest)?;
    // With the versions that the workspace tests, a release elsewhere cannot fail this check.
    fs::copy(root().join("Cargo.lock"), user.join("Cargo.lock"))?;

    for (name, _) in linked_into(&user, "user", &[])? {
        let is_foreign = name.starts_with("depute") && !CRATES.contains(&name.as_str());
        ensure!(!is_foreign && !name.starts_with("tokio"), "the pure crates bring in {name}");
    }
    let target = workspace.target_directory.join("standalone");
    run(cargo().current_dir(user).args(["test", "--doc", "--target-dir"]).arg(target))
}
