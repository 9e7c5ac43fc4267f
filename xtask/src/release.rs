//! `cargo xtask release`: versions, the changelog, packages and tags.
//!
//! A crate's release is the tag `NAME-vVERSION`. A version with no tag is yet to be released, so
//! running this twice bumps nothing twice.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use toml_edit::DocumentMut;

use crate::workspace::{Metadata, Package};
use crate::{cargo, output};

const CHANGELOG: &str = "CHANGELOG.md";
const UNRELEASED: &str = "Unreleased";

#[derive(clap::Args)]
pub struct Args {
    /// Which part of a changed crate's version goes up
    #[arg(long, value_enum, default_value = "patch")]
    bump: Bump,
    /// Show the plan and check the changelog, but change nothing
    #[arg(long, conflicts_with = "publish")]
    dry_run: bool,
    /// Package without building each package
    #[arg(long, conflicts_with = "publish")]
    no_verify: bool,
    /// Upload a prepared and committed release to crates.io, and tag it
    #[arg(long)]
    publish: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Bump {
    Major,
    Minor,
    Patch,
}

/// One crate of a release.
struct Step<'a> {
    package: &'a Package,
    version: String,
}

pub fn run(args: &Args) -> Result<()> {
    release(&crate::root(), args)
}

fn release(root: &Path, args: &Args) -> Result<()> {
    let workspace = Metadata::members(root)?;
    let steps = plan(root, &workspace, args.bump)?;
    // The binary needs every library, so it comes last, and its version names the release.
    let Some(last) = steps.last() else { bail!("no crate has changed since its last release") };
    for Step { package, version } in &steps {
        let was = if *version == package.version { "not yet released" } else { &package.version };
        println!("{} {version} ({was})", package.name);
    }
    let changelog = fs::read_to_string(root.join(CHANGELOG))?;
    let released_changelog = with_release(&changelog, &last.version)?;
    if args.publish {
        let is_prepared = changelog == released_changelog && !steps.iter().any(Step::is_bump);
        let is_clean = git(root, &["status", "--porcelain"])?.is_empty();
        ensure!(is_prepared && is_clean, "run `cargo xtask release` and commit the result first");
        return publish(root, &steps);
    }
    if args.dry_run {
        return Ok(());
    }
    steps.iter().filter(|step| step.is_bump()).try_for_each(|step| step.set_version(root))?;
    fs::write(root.join(CHANGELOG), released_changelog)?;
    crate::run(cargo().current_dir(root).args(["update", "--quiet", "--workspace"]))?;
    let mut package = cargo_for(root, "package", &steps);
    crate::run(package.arg("--allow-dirty").args(args.no_verify.then_some("--no-verify")))?;
    println!("Review and commit the changes, then run `cargo xtask release --publish`.");
    Ok(())
}

/// The crates to release, each after those that it needs.
fn plan<'a>(root: &Path, workspace: &'a Metadata, bump: Bump) -> Result<Vec<Step<'a>>> {
    let is_shallow = git(root, &["rev-parse", "--is-shallow-repository"])?.trim() == "true";
    ensure!(
        !is_shallow,
        "a shallow clone hides earlier releases; run `git fetch --unshallow --tags`"
    );
    let mut steps: Vec<Step> = Vec::new();
    for package in workspace.in_release_order()? {
        let tag = tag(&package.name, &package.version);
        let needs_a_new_one =
            || package.needs().any(|name| steps.iter().any(|step| step.package.name == name));
        if git(root, &["tag", "--list", &tag])?.is_empty() {
            steps.push(Step { package, version: package.version.clone() });
        } else if needs_a_new_one() || has_changed(root, package, &tag)? {
            steps.push(Step { package, version: bump.apply(&package.version)? });
        }
    }
    Ok(steps)
}

fn has_changed(root: &Path, package: &Package, tag: &str) -> Result<bool> {
    let folder = package.folder().to_string_lossy();
    let mut diff = vec!["diff", "--name-only", tag, "--", &folder];
    if package.name == "depute" {
        // The binary is also made of the locked dependencies and the build profile.
        diff.extend(["Cargo.lock", "Cargo.toml"]);
    }
    let untracked = ["ls-files", "--others", "--exclude-standard", "--", &folder];
    Ok(!git(root, &diff)?.is_empty() || !git(root, &untracked)?.is_empty())
}

/// Everything is built before anything is uploaded. Each upload is tagged at once, so that a run
/// that is cut short goes on from where it stopped.
fn publish(root: &Path, steps: &[Step]) -> Result<()> {
    crate::run(cargo_for(root, "package", steps).arg("--locked"))?;
    for step in steps {
        let mut publish = cargo_for(root, "publish", std::slice::from_ref(step));
        crate::run(publish.args(["--locked", "--no-verify"]))?;
        git(root, &["tag", &tag(&step.package.name, &step.version)])?;
    }
    println!("Published. Now run `git push --tags`.");
    Ok(())
}

/// `changelog` with the unreleased entries moved under `version`.
fn with_release(changelog: &str, version: &str) -> Result<String> {
    let has_entries = |title: &str| {
        let heading = format!("## {title}");
        let section = changelog.lines().skip_while(|line| *line != heading).skip(1);
        section.take_while(|line| !line.starts_with("## ")).any(|line| line.starts_with("- "))
    };
    match (has_entries(UNRELEASED), has_entries(version)) {
        (false, true) => Ok(changelog.to_owned()),
        (true, false) => {
            let heading = format!("\n## {UNRELEASED}");
            Ok(changelog.replacen(&heading, &format!("{heading}\n\n## {version}"), 1))
        }
        (true, true) => {
            bail!("in {CHANGELOG}, move the entries under `{UNRELEASED}` to `{version}`")
        }
        (false, false) => bail!("list what changed under `## {UNRELEASED}` in {CHANGELOG}"),
    }
}

impl Bump {
    fn apply(self, version: &str) -> Result<String> {
        let parts: Option<Vec<u64>> = version.split('.').map(|part| part.parse().ok()).collect();
        let Some(&[major, minor, patch]) = parts.as_deref() else {
            bail!("{version} is not MAJOR.MINOR.PATCH; set the next version by hand");
        };
        Ok(match self {
            Self::Major => format!("{}.0.0", major + 1),
            Self::Minor => format!("{major}.{}.0", minor + 1),
            Self::Patch => format!("{major}.{minor}.{}", patch + 1),
        })
    }
}

impl Step<'_> {
    fn is_bump(&self) -> bool {
        self.version != self.package.version
    }

    fn set_version(&self, root: &Path) -> Result<()> {
        let version = || toml_edit::value(&self.version);
        edit_manifest(self.package.folder(), |own| own["package"]["version"] = version())?;
        edit_manifest(root, |top| {
            let dependencies = top["workspace"]["dependencies"].as_table_like_mut();
            if let Some(entry) = dependencies.and_then(|table| table.get_mut(&self.package.name)) {
                entry["version"] = version();
            }
        })
    }
}

fn edit_manifest(folder: &Path, change: impl FnOnce(&mut DocumentMut)) -> Result<()> {
    let path = folder.join("Cargo.toml");
    let mut manifest = fs::read_to_string(&path)?.parse()?;
    change(&mut manifest);
    fs::write(&path, manifest.to_string()).with_context(|| format!("cannot write {path:?}"))
}

fn tag(name: &str, version: &str) -> String {
    format!("{name}-v{version}")
}

fn git(root: &Path, args: &[&str]) -> Result<String> {
    output(Command::new("git").current_dir(root).args(args))
}

fn cargo_for(root: &Path, subcommand: &str, steps: &[Step]) -> Command {
    let mut command = cargo();
    command.current_dir(root).arg(subcommand);
    command.args(steps.iter().flat_map(|step| ["--package", &step.package.name]));
    command
}

#[cfg(test)]
mod tests {
    use depute_testkit::World;

    use super::*;

    /// `depute` needs `a` and `b`, and `b` needs `a`. All are released at 0.1.0.
    fn released() -> World {
        let world = World::new("/bin/sh");
        let dependency = |name| format!("{name} = {{ path = \"{name}\", version = \"0.1.0\" }}\n");
        let top =
            "[workspace]\nmembers = [\"depute\"]\nresolver = \"3\"\n[workspace.dependencies]\n";
        world.file("Cargo.toml", [top, &dependency("a"), &dependency("b")].concat());
        world.file(CHANGELOG, "# Changes\n\n## Unreleased\n\n## 0.1.0\n\n- First.\n");
        let crates = [("depute", &["b", "a"][..]), ("b", &["a"]), ("a", &[])];
        for (name, needs) in crates {
            let mut manifest = format!("[package]\nname = \"{name}\"\nversion = \"0.1.0\"\n");
            manifest += "[dependencies]\n";
            manifest.extend(needs.iter().map(|name| format!("{name}.workspace = true\n")));
            world
                .file(format!("{name}/Cargo.toml"), manifest)
                .file(format!("{name}/src/lib.rs"), "");
        }
        world.commit();
        for (name, _) in crates {
            world.git(["tag", &tag(name, "0.1.0")]);
        }
        world
    }

    fn planned(world: &World, bump: Bump) -> Vec<String> {
        let workspace = Metadata::members(&world.workspace()).unwrap();
        let steps = plan(&world.workspace(), &workspace, bump).unwrap();
        steps.iter().map(|step| tag(&step.package.name, &step.version)).collect()
    }

    #[test]
    fn a_changed_crate_and_those_that_need_it_are_bumped_once() {
        let world = released();
        assert_eq!(planned(&world, Bump::Patch), [""; 0]);
        world.file("b/src/new.rs", "");
        assert_eq!(planned(&world, Bump::Patch), ["b-v0.1.1", "depute-v0.1.1"]);
        world.file("a/src/lib.rs", "// changed").commit();
        let expected = ["a-v0.2.0", "b-v0.2.0", "depute-v0.2.0"];
        assert_eq!(planned(&world, Bump::Minor), expected);

        let workspace = Metadata::members(&world.workspace()).unwrap();
        for step in plan(&world.workspace(), &workspace, Bump::Minor).unwrap() {
            step.set_version(&world.workspace()).unwrap();
        }
        assert!(world.read("Cargo.toml").ends_with("b = { path = \"b\", version = \"0.2.0\" }\n"));
        assert_eq!(planned(&world, Bump::Major), expected);
    }

    #[test]
    fn a_release_with_no_changelog_entry_changes_nothing() {
        let world = released();
        world.file("a/src/lib.rs", "// changed").commit();
        let args = Args { bump: Bump::Patch, dry_run: false, no_verify: true, publish: false };
        let error = release(&world.workspace(), &args).unwrap_err();
        assert!(error.to_string().contains("list what changed"), "{error}");
        assert_eq!(git(&world.workspace(), &["status", "--porcelain"]).unwrap(), "");
    }

    #[test]
    fn unreleased_entries_move_under_the_version() {
        let released = with_release("# C\n\n## Unreleased\n\n- New.\n", "1.0.0").unwrap();
        assert_eq!(released, "# C\n\n## Unreleased\n\n## 1.0.0\n\n- New.\n");
        assert_eq!(with_release(&released, "1.0.0").unwrap(), released);
        assert!(with_release(&released, "1.0.1").is_err());
    }
}
