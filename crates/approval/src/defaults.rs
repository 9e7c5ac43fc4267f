//! The default trust list.

const ALWAYS: &[&str] = &["npm test", "npm run build", "npx tsc"];

/// Files that mark a type of project, and its test and build commands. `uv run` and the like are
/// left out because they install packages first.
const PROJECT_TYPES: &[(&[&str], &[&str])] = &[
    (&["Cargo.toml"], &["cargo test", "cargo build", "cargo check"]),
    (
        &["pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini", "requirements.txt"],
        &[
            "pytest",
            "python -m pytest",
            "python3 -m pytest",
            "python -m unittest",
            "python3 -m unittest",
        ],
    ),
    (&["go.mod", "go.work"], &["go test", "go build", "go vet"]),
    (
        &["pnpm-lock.yaml", "pnpm-workspace.yaml"],
        &["pnpm test", "pnpm run test", "pnpm build", "pnpm run build"],
    ),
    (&["yarn.lock"], &["yarn test", "yarn run test", "yarn build", "yarn run build"]),
    (&["bun.lock", "bun.lockb"], &["bun test", "bun run test", "bun run build"]),
];

/// The default trust list of a project. `has_file` says whether its top folder holds a file name.
pub fn default_trust(has_file: impl Fn(&str) -> bool) -> Vec<String> {
    let found = PROJECT_TYPES
        .iter()
        .filter(|(markers, _)| markers.iter().any(|marker| has_file(marker)))
        .flat_map(|(_, commands)| commands.iter());
    ALWAYS.iter().chain(found).map(ToString::to_string).collect()
}
