//! `cargo xtask reference`: the tests that check the generated files also write them.

use anyhow::Result;

pub fn run() -> Result<()> {
    let mut tests = crate::cargo();
    tests.args(["test", "--workspace", "--no-default-features", "--test", "cli", "reference::"]);
    crate::run(tests.env("DEPUTE_UPDATE_REFERENCE", "1"))
}
