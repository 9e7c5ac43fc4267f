//! Providers that are reached over HTTP: the presets, and those with an `api` in config.

mod anthropic;
mod backend;
mod chat;
mod errors;
mod local;
mod responses;
mod stream;
mod transport;
mod wire;

use std::sync::Arc;

use depute_protocol::Billing;
use reqwest::Url;
use serde::Deserialize;

use self::backend::HttpBackend;
use self::transport::Transport;
#[cfg(feature = "embedded")]
pub(crate) use self::transport::client_builder;
use crate::{
    Api, Availability, Description, Environment, Kind, Provider, ProviderSettings, Settings,
    SettingsError, catalog,
};

/// A built-in HTTP provider, as the catalogue gives it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Preset {
    id: String,
    name: String,
    api: Api,
    flavor: Flavor,
    base_url: String,
    pub base_url_env: Option<String>,
    /// The first of these that is set holds the key.
    #[serde(default)]
    pub key_env: Vec<String>,
    /// Models that it serves besides those of its tiers, which a role may ask for by name.
    #[serde(default)]
    also: Vec<String>,
}

/// Whose server it is. Each departs from its API in its own small ways.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Flavor {
    Plain,
    Openai,
    Gemini,
    Openrouter,
    Vercel,
    Deepseek,
    Ollama,
    LmStudio,
    LlamaServer,
}

impl Flavor {
    fn is_local(self) -> bool {
        matches!(self, Self::Ollama | Self::LmStudio | Self::LlamaServer)
    }

    /// A provider of the user's own at a well-known address needs the same care as the preset.
    fn at(url: &Url) -> Self {
        if url.port() == Some(local::OLLAMA_PORT) {
            return Self::Ollama;
        }
        let same_host = |preset: &&Preset| {
            Url::parse(&preset.base_url).is_ok_and(|known| known.host() == url.host())
        };
        let remote = catalog::presets().iter().filter(|preset| !preset.flavor.is_local());
        remote.into_iter().find(same_host).map_or(Self::Plain, |preset| preset.flavor)
    }
}

/// The HTTP providers that `settings` asks for. This makes no connection.
pub fn providers(
    settings: &Settings,
    environment: &Environment,
) -> Result<Vec<Provider>, SettingsError> {
    let environment = Arc::new(environment.clone());
    let presets = catalog::presets();
    let mut providers = Vec::new();
    for (id, own) in &settings.providers {
        if let Some(api) = own.api
            && presets.iter().all(|preset| preset.id != *id)
        {
            providers.push(configured(id, api, own, &environment)?);
        }
    }
    for preset in presets.iter().filter(|preset| settings.wants_built_in(&preset.id)) {
        providers.push(built_in(preset, settings.providers.get(&preset.id), &environment)?);
    }
    Ok(providers)
}

fn configured(
    id: &str,
    api: Api,
    own: &ProviderSettings,
    environment: &Arc<Environment>,
) -> Result<Provider, SettingsError> {
    let Some(url) = configured_url(id, own)? else {
        let problem = "has `api` but no address; add one, such as \
                       `base_url = \"http://127.0.0.1:8080/v1\"`";
        return Err(SettingsError::new(id, problem));
    };
    let mut description = Description::new(id, id, Kind::Http, Billing::Metered);
    description.models = own.models.clone();
    description.key_variables.extend(own.api_key_env.clone());
    let needs_key = own.api_key_env.is_some();
    Ok(assemble(description, api, Flavor::at(&url), url, needs_key, own, environment))
}

fn built_in(
    preset: &Preset,
    own: Option<&ProviderSettings>,
    environment: &Arc<Environment>,
) -> Result<Provider, SettingsError> {
    let unset = ProviderSettings::default();
    let own = own.unwrap_or(&unset);
    let is_local = preset.flavor.is_local();
    let billing = if is_local { Billing::Free } else { Billing::Metered };
    let mut description = Description::new(&preset.id, &preset.name, Kind::Http, billing);
    description.other_models.clone_from(&preset.also);
    description.key_variables =
        own.api_key_env.clone().map_or_else(|| preset.key_env.clone(), |name| vec![name]);

    let mut url = Url::parse(&preset.base_url).expect("a test parses each preset's address");
    let mut bad_variable = None;
    if let Some(configured) = configured_url(&preset.id, own)? {
        url = configured;
    } else if let Some(name) = &preset.base_url_env
        && let Some(value) = environment.get(name)
    {
        match url_from_variable(preset.flavor, value) {
            Some(given) => url = given,
            None => bad_variable = Some(name),
        }
    }
    let needs_key = own.api_key_env.is_some() || !(is_local || own.base_url.is_some());
    let api = own.api.unwrap_or(preset.api);
    let mut provider = assemble(description, api, preset.flavor, url, needs_key, own, environment);
    // A key that is meant for a gateway must not go to the vendor instead.
    if let Some(name) = bad_variable {
        provider.description.availability =
            Availability::Missing(format!("{name} is not an http:// or https:// address"));
    }
    Ok(provider)
}

fn assemble(
    mut description: Description,
    api: Api,
    flavor: Flavor,
    url: Url,
    needs_key: bool,
    own: &ProviderSettings,
    environment: &Arc<Environment>,
) -> Provider {
    let names = &description.key_variables;
    let key = names.iter().find_map(|name| Some((name.as_str(), environment.get(name)?)));
    match key {
        Some((name, _)) => description.availability = Availability::On(format!("{name} is set")),
        None if needs_key => {
            description.availability = Availability::Missing(format!("{} is not set", names[0]));
        }
        None => {}
    }
    description.login = match key.map(|(name, _)| name).or(names.first().map(String::as_str)) {
        Some(name) => format!("set {name} to a valid key"),
        None => {
            format!("name its key's variable in `api_key_env` under [providers.{}]", description.id)
        }
    };
    description.location = Some(transport::shown(&url));
    description.probed = flavor.is_local();
    description.truncates = matches!(flavor, Flavor::Ollama | Flavor::LmStudio);
    let transport = Transport::new(url, api, key, Arc::clone(environment));
    let backend = HttpBackend::new(&description.id, api, flavor, transport, own);
    Provider { description, backend: Arc::new(backend) }
}

fn configured_url(id: &str, own: &ProviderSettings) -> Result<Option<Url>, SettingsError> {
    let problem = "has a `base_url` that is not an http:// or https:// address, such as \
                   \"http://127.0.0.1:8080/v1\"";
    let parse = |text| web_address(text).ok_or_else(|| SettingsError::new(id, problem));
    own.base_url.as_deref().map(parse).transpose()
}

fn url_from_variable(flavor: Flavor, value: &str) -> Option<Url> {
    match flavor {
        Flavor::Ollama => local::ollama_address(value),
        // Google's variable names the host, under which the compatible API has a path of its own.
        Flavor::Gemini if !value.contains("/openai") => {
            web_address(&format!("{}/v1beta/openai", value.trim_end_matches('/')))
        }
        _ => web_address(value),
    }
}

fn web_address(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}
