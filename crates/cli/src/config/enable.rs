//! The one change that depute makes to the user's config.

use std::fs::{self, DirBuilder};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Context, Result};
use toml_edit::{DocumentMut, Item, Table};

use super::layers::read;

/// Sets `providers.ID.enabled`, keeping comments, layout, line ends and the file's mode.
pub fn enable_provider(path: &Path, id: &str) -> Result<()> {
    let before = read(path)?.unwrap_or_default();
    let mut document: DocumentMut = before.parse()?;
    let providers = document.entry("providers").or_insert_with(|| {
        let mut table = Table::new();
        table.set_implicit(true);
        Item::Table(table)
    });
    if let Some(providers) = providers.as_table_mut() {
        providers.entry(id).or_insert_with(toml_edit::table);
    }
    let enabled = &mut providers[id]["enabled"];
    let comments = enabled.as_value().map(|value| value.decor().clone()).unwrap_or_default();
    let mut value = toml_edit::Value::from(true);
    *value.decor_mut() = comments;
    *enabled = Item::Value(value);

    let mut after = document.to_string();
    if before.contains("\r\n") {
        after = after.replace("\r\n", "\n").replace('\n', "\r\n");
    }
    if before.starts_with('\u{feff}') {
        after.insert(0, '\u{feff}');
    }
    replace(path, &after).with_context(|| {
        format!(
            "cannot write {}; set `enabled = true` under [providers.{id}] there",
            path.display()
        )
    })
}

fn replace(path: &Path, text: &str) -> std::io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    if let Ok(old) = fs::metadata(path) {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.as_file().sync_all()?;
    Ok(file.persist(path).map(drop)?)
}
