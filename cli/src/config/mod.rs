//! The configuration: a TOML file, whose settings environment variables override.

mod keys;
mod source;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use hookwright::settings::{DeliverySettings, FeedSettings, Limits, NetworkSettings};
use hookwright::{CatalogEntry, Engine, EngineBuilder, Error, MasterKey, OrgId, Settings};
use hookwright_api::Pages;
pub(crate) use keys::ApiKeys;
use keys::KeyEntry;
use serde::Deserialize;
use source::{ConfigSource, Environment};
pub(crate) use source::{read_environment, read_text};

use crate::stores::{PostgresSettings, StoreAddress};

const MASTER_KEY_VARIABLE: &str = "HOOKWRIGHT_MASTER_KEY";
const KEY_FILE_VARIABLE: &str = "HOOKWRIGHT_MASTER_KEY_FILE";
const PREVIOUS_KEYS_VARIABLE: &str = "HOOKWRIGHT_PREVIOUS_MASTER_KEYS";

pub(crate) struct Config {
    pub(crate) listen: SocketAddr,
    pub(crate) store: StoreAddress,
    pub(crate) postgres: PostgresSettings,
    pub(crate) master_key: Option<MasterKey>,
    /// Read if `master_key` is `None`, and only by a command that needs the key.
    pub(crate) master_key_file: Option<PathBuf>,
    previous_keys: Vec<MasterKey>,
    pub(crate) settings: Settings,
    pub(crate) catalog: Vec<CatalogEntry>,
    pub(crate) keys: ApiKeys,
    pub(crate) pages: Pages,
    pub(crate) webhooks_disabled_for: Vec<OrgId>,
}

/// The structure of the TOML file.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ConfigFile {
    listen: Option<SocketAddr>,
    store: Option<StoreAddress>,
    api_version: Option<String>,
    webhooks_disabled_for: Vec<OrgId>,
    delivery: DeliverySettings,
    feed: FeedSettings,
    network: NetworkSettings,
    limits: Limits,
    postgres: PostgresSettings,
    pages: PagesSection,
    keys: Vec<KeyEntry>,
    catalog: Vec<CatalogSection>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CatalogSection {
    r#type: String,
    #[serde(default)]
    description: String,
    #[serde(default)]
    admin_only: bool,
    schema: Option<PathBuf>,
    example: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct PagesSection {
    name: Option<String>,
    logo: Option<PathBuf>,
    accent: Option<String>,
    origin: Option<String>,
    framed_by: Option<String>,
}

impl Config {
    /// Relative paths in the configuration are resolved against the directory of `path`.
    pub(crate) fn load(path: Option<&Path>, environment: &Environment) -> Result<Self> {
        let source = ConfigSource::read(path, environment)?;
        let file: ConfigFile = source.parse()?;
        let directory = path.and_then(Path::parent).unwrap_or(Path::new(""));

        let mut settings = Settings::default();
        (settings.delivery, settings.feed, settings.network, settings.limits) =
            (file.delivery, file.feed, file.network, file.limits);
        settings.api_version = file.api_version.unwrap_or(settings.api_version);
        settings.network.extra_ca = settings.network.extra_ca.map(|path| directory.join(path));
        settings.check().map_err(|error| match error {
            Error::Invalid { field, reason, .. } => source.build_error(&field, reason),
            other => other.into(),
        })?;

        let mut keys = ApiKeys::default();
        for (index, entry) in file.keys.into_iter().enumerate() {
            // The error's cause is dropped, because it may quote a part of the token.
            let result = keys.add_entry(entry, environment);
            result.map_err(|error| source.build_error(&format!("keys[{index}]"), error.to_string()))?;
        }
        let catalog = file.catalog.into_iter().enumerate().map(|(index, entry)| {
            entry.load(directory).map_err(|error| source.build_error(&format!("catalog[{index}]"), error))
        });

        let master_key = environment.get(MASTER_KEY_VARIABLE).map(|key| key.parse()).transpose();
        let previous_keys = environment.get(PREVIOUS_KEYS_VARIABLE).map_or("", String::as_str).split([',', ' ', '\n']);
        let previous_keys = previous_keys.filter(|key| !key.trim().is_empty());

        Ok(Self {
            listen: file.listen.unwrap_or(([127, 0, 0, 1], 8080).into()),
            store: match file.store.unwrap_or_else(|| StoreAddress::Redb("hookwright.redb".into())) {
                StoreAddress::Redb(path) => StoreAddress::Redb(directory.join(path)),
                other => other,
            },
            postgres: file.postgres,
            master_key: master_key.context(MASTER_KEY_VARIABLE)?,
            master_key_file: environment.get(KEY_FILE_VARIABLE).filter(|path| !path.is_empty()).map(Into::into),
            previous_keys: previous_keys.map(str::parse).collect::<Result<_, _>>().context(PREVIOUS_KEYS_VARIABLE)?,
            settings,
            catalog: catalog.collect::<Result<_>>()?,
            keys,
            pages: file.pages.load(directory).map_err(|error| source.build_error("pages", error))?,
            webhooks_disabled_for: file.webhooks_disabled_for,
        })
    }

    /// Opens the store, and returns an engine builder for it.
    pub(crate) async fn create_engine_builder(&self) -> Result<EngineBuilder> {
        let (key, store) = (self.load_master_key()?, self.store.open(&self.postgres).await?);
        let builder = Engine::builder(store, key).catalog(self.catalog.clone());
        Ok(builder.configure(|settings| settings.clone_from(&self.settings)))
    }

    /// Returns the master key with the previous keys attached. Without one, the memory store gets a random key.
    pub(crate) fn load_master_key(&self) -> Result<MasterKey> {
        const HINT: &str = "If `serve` generated the store's key, it is in hookwright-master.key. \
            For a new store, generate one with `openssl rand -base64 32`. Keep it separate from the store";
        let is_memory_store = matches!(self.store, StoreAddress::Memory);
        let key = match (&self.master_key, &self.master_key_file) {
            (Some(key), _) => key.clone(),
            (None, Some(path)) if !matches!(path.try_exists(), Ok(false)) => {
                let text = read_text(path).context(KEY_FILE_VARIABLE)?;
                text.trim().parse().with_context(|| format!("{KEY_FILE_VARIABLE}: {}", path.display()))?
            }
            (None, _) if is_memory_store => MasterKey::generate(),
            (None, Some(path)) => bail!(
                "{MASTER_KEY_VARIABLE} is not set, and {KEY_FILE_VARIABLE} names {}, which doesn't exist. {HINT}",
                path.display()
            ),
            (None, None) => bail!("{MASTER_KEY_VARIABLE} is not set, and neither is {KEY_FILE_VARIABLE}. {HINT}"),
        };
        Ok(self.previous_keys.iter().cloned().fold(key, MasterKey::with_previous))
    }
}

impl PagesSection {
    fn load(self, directory: &Path) -> Result<Pages> {
        let mut pages = self.name.into_iter().fold(Pages::default(), Pages::name);
        if let Some(path) = self.logo.map(|path| directory.join(path)) {
            let media_type = match path.extension().map(|extension| extension.to_ascii_lowercase()) {
                Some(extension) if extension == "svg" => "image/svg+xml",
                Some(extension) if extension == "png" => "image/png",
                _ => bail!("logo must be an .svg or a .png file"),
            };
            let logo = std::fs::read(&path).with_context(|| format!("can't read {}", path.display()))?;
            pages = pages.logo(media_type, logo);
        }
        if let Some(accent) = self.accent {
            let colour = hex::FromHex::from_hex(accent.trim_start_matches('#'));
            pages = pages.accent(colour.ok().context("accent must be # and six hex digits")?);
        }
        let pages = self.origin.iter().try_fold(pages, |pages, origin| pages.origin(origin))?;
        Ok(self.framed_by.iter().try_fold(pages, |pages, origin| pages.framed_by(origin))?)
    }
}

impl CatalogSection {
    fn load(self, directory: &Path) -> Result<CatalogEntry> {
        let read_json = |path: PathBuf| {
            let path = directory.join(path);
            serde_json::from_str(&read_text(&path)?).with_context(|| path.display().to_string())
        };
        let mut entry = CatalogEntry::new(&self.r#type, self.description)?;
        entry.admin_only = self.admin_only;
        entry.schema = self.schema.map(read_json).transpose()?;
        entry.example = self.example.map(read_json).transpose()?;
        Ok(entry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load_config(text: impl AsRef<[u8]>, variables: &[(&str, &str)]) -> Result<Config> {
        let directory = tempfile::tempdir()?;
        std::fs::write(directory.path().join("h.toml"), text)?;
        std::fs::write(directory.path().join("card.json"), "\u{feff}{\"type\": \"object\"}\r\n")?;
        let environment = variables.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        Config::load(Some(&directory.path().join("h.toml")), &environment)
    }

    fn get_load_error(text: &str, variables: &[(&str, &str)]) -> String {
        format!("{:#}", load_config(text, variables).err().unwrap())
    }

    #[test]
    fn a_file_with_a_byte_order_mark_and_crlf_loads() {
        let text = "\u{feff}api_version = \"2\"\r\n\r\n[[catalog]]\r\ntype = \"a.b\"\r\nschema = 'card.json'\r\n";
        for bytes in [text.as_bytes().to_vec(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
            let config = load_config(bytes, &[]).unwrap();
            assert_eq!((config.settings.api_version.as_str(), config.catalog[0].schema.is_some()), ("2", true));
        }
    }

    #[test]
    fn an_invalid_file_is_rejected_with_the_line_and_the_setting() {
        let cases = [
            ("\n[delivery]\npause_afetr = 3", "h.toml:3: delivery.pause_afetr: unknown field"),
            ("[delivery]\n\nretry_schedule = [\n'1m',\n'soon']", "h.toml:5: delivery.retry_schedule[1]: "),
            ("[delivery]\njitter = 0.1\nlease = '1s'", "h.toml:3: delivery.lease: must be at least"),
            ("store = 'mysql://me:hunter2@db'", "h.toml:1: store: must be"),
            ("\n[pages]\naccent = 'teal'", "h.toml:2: pages: accent must be"),
            ("listen = 8080", "h.toml:1: listen: invalid type"),
            ("\n[[keys]]\ntoken = 'hunter2'\nscopes = []", "h.toml:2: keys[0]: the token"),
            ("[[keys]]\nscopes = []\ntoken = 'hunter2", "h.toml:3: "),
            (
                "[[catalog]]\ntype = 'a.b'\n[[catalog]]\ntype = 'c.d'\nexample = 'missing.json'",
                "h.toml:3: catalog[1]: can't read",
            ),
        ];
        for (text, expected) in cases {
            let message = get_load_error(text, &[]);
            assert!(message.contains(expected) && !message.contains("hunter2"), "{message}");
        }
    }

    #[test]
    fn variables_override_the_file_and_an_error_names_the_variable() {
        let variables = [
            ("HOOKWRIGHT_API_VERSION", "2"),
            ("HOOKWRIGHT_DELIVERY__TIMEOUT", "5s"),
            ("HOOKWRIGHT_NETWORK__ALLOW", r#"["10.0.0.0/8"]"#),
            ("HOOKWRIGHT_SERVICE_PORT", "set by Kubernetes"),
        ];
        let settings = load_config("[delivery]\ntimeout = '1s'\npause_after = 4", &variables).unwrap().settings;
        assert_eq!((settings.api_version.as_str(), settings.network.allow.len()), ("2", 1));
        assert_eq!((settings.delivery.timeout.as_secs(), settings.delivery.pause_after), (5, 4));
        let message = get_load_error("", &[("HOOKWRIGHT_FEED__RETENSION", "1d")]);
        assert!(message.starts_with("HOOKWRIGHT_FEED__RETENSION: "), "{message}");
    }
}
