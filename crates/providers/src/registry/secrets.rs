//! Making a provider's words safe to show and store.

use reqwest::Url;

use super::entry::Entry;
use crate::{Environment, Settings};

const MAX_MESSAGE_CHARS: usize = 400;
/// Anything shorter is a placeholder such as `none`, and is found inside ordinary words.
const MIN_SECRET_BYTES: usize = 6;

/// Every key that a provider could echo, longest first.
pub(super) struct Secrets(Vec<String>);

impl Secrets {
    pub fn new(settings: &Settings, entries: &[Entry], environment: &Environment) -> Self {
        let named = entries.iter().flat_map(|entry| &entry.about.key_variables);
        let by_look = environment.iter().filter_map(|(name, _)| name.to_str()).filter(is_key_name);
        let names = named.map(String::as_str).chain(by_look);
        let mut secrets: Vec<_> =
            names.filter_map(|name| environment.get(name)).map(str::to_owned).collect();
        let set = settings.providers.values().flat_map(|own| &own.env);
        secrets
            .extend(set.filter(|(name, _)| is_key_name(&name.as_str())).map(|(_, it)| it.clone()));
        let urls = settings.providers.values().filter_map(|own| own.base_url.as_deref());
        for url in urls.filter_map(|url| Url::parse(url).ok()) {
            secrets.extend(url.password().map(str::to_owned));
            let keys = url.query_pairs().filter(|(name, _)| is_key_name(&name.as_ref()));
            secrets.extend(keys.map(|(_, value)| value.into_owned()));
        }
        secrets.retain(|secret| secret.len() >= MIN_SECRET_BYTES);
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self(secrets)
    }

    /// `message` as one short line, with no key or control character.
    pub fn clean(&self, message: &str) -> String {
        let hidden = self.0.iter().fold(message.to_owned(), |text, key| text.replace(key, "[key]"));
        let words = hidden.split(|c: char| c.is_whitespace() || c.is_control());
        let mut line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
        if let Some((end, _)) = line.char_indices().nth(MAX_MESSAGE_CHARS) {
            line.replace_range(end.., "…");
        }
        line
    }
}

fn is_key_name(name: &&str) -> bool {
    let name = name.to_ascii_uppercase();
    ["KEY", "TOKEN", "SECRET", "PASSWORD"].iter().any(|ending| name.ends_with(ending))
}
