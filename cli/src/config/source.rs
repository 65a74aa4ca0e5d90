//! Merges the TOML file with the environment, and records each setting's origin so that an error can name the line or
//! the variable. No error quotes a line, which might contain a token.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};
use toml::{Table, Value};

pub(crate) type Environment = BTreeMap<String, String>;

/// Skips variables whose name or value is not Unicode.
pub(crate) fn read_environment() -> Environment {
    std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok())).collect()
}

/// Reads a text file that an editor may have saved with a byte order mark, in UTF-8 or UTF-16.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).with_context(|| format!("can't read {}", path.display()))?;
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!is_malformed, "{} is not UTF-8 text", path.display());
    Ok(text.into_owned())
}

/// The top-level settings that a variable can set. Any other variable's name needs `__`, because platforms such as
/// Kubernetes set variables of their own that start with a service's name.
const STRING_SETTINGS: [&str; 3] = ["listen", "store", "api_version"];
const LIST_SETTINGS: [&str; 2] = ["webhooks_disabled_for", "keys"];
const SECTIONS: [&str; 6] = ["delivery", "feed", "network", "limits", "pages", "postgres"];

pub(super) struct ConfigSource<'a> {
    path: PathBuf,
    text: String,
    overrides: Vec<Override<'a>>,
}

/// An environment variable that replaces the file's value of `setting`, a dotted path such as `delivery.timeout`.
struct Override<'a> {
    setting: String,
    variable: &'a str,
    value: &'a str,
}

impl<'a> ConfigSource<'a> {
    pub(super) fn read(path: Option<&Path>, environment: &'a Environment) -> Result<Self> {
        let overrides = environment.iter().filter_map(|(variable, value)| {
            let setting = variable.strip_prefix("HOOKWRIGHT_")?.to_lowercase().replacen("__", ".", 1);
            let is_top_level = STRING_SETTINGS.contains(&&*setting) || LIST_SETTINGS.contains(&&*setting);
            let is_setting = is_top_level || setting.contains('.');
            if !is_setting && setting.split_once('_').is_some_and(|(section, _)| SECTIONS.contains(&section)) {
                tracing::warn!(variable, "variable ignored: separate the section and the setting with two underscores");
            }
            is_setting.then_some(Override { setting, variable, value })
        });
        let text = path.map(read_text).transpose()?.unwrap_or_default();
        Ok(Self { path: path.unwrap_or(Path::new("the configuration")).into(), text, overrides: overrides.collect() })
    }

    pub(super) fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let to_syntax_error = |error: toml::de::Error| {
            anyhow!("{}: {}", self.format_location(error.span().map(|span| span.start)), error.message())
        };
        let mut table: Table = self.text.parse().map_err(to_syntax_error)?;
        for Override { setting, value, .. } in &self.overrides {
            let is_string = STRING_SETTINGS.contains(&setting.as_str());
            let value = value.parse().ok().filter(|_| !is_string).unwrap_or_else(|| Value::from(*value));
            match setting.split_once('.') {
                None => table.insert(setting.clone(), value),
                Some((section, name)) => {
                    let section = table.entry(section).or_insert_with(|| Table::new().into()).as_table_mut();
                    section.ok_or_else(|| self.build_error(setting, "is not in a section"))?.insert(name.into(), value)
                }
            };
        }
        serde_path_to_error::deserialize(table)
            .map_err(|error| self.build_error(&error.path().to_string(), error.inner().message()))
    }

    /// Builds an error about `setting`, such as `keys[1].role`, that names the variable or the line that set it.
    pub(super) fn build_error(&self, setting: &str, reason: impl Display) -> Error {
        let overlaps = |other: &str| split_setting_path(other).zip(split_setting_path(setting)).all(|(a, b)| a == b);
        match self.overrides.iter().find(|entry| overlaps(&entry.setting)) {
            Some(Override { variable, .. }) => anyhow!("{variable}: {reason:#}"),
            None => anyhow!("{}: {setting}: {reason:#}", self.format_location(self.find_offset(setting))),
        }
    }

    /// Returns the byte offset of `setting` in the file, or else that of its nearest ancestor.
    fn find_offset(&self, setting: &str) -> Option<usize> {
        let root = DeValue::Table(DeTable::parse(&self.text).ok()?.into_inner());
        let mut value = &root;
        let offsets = split_setting_path(setting).map_while(|segment| {
            let inner = segment.parse::<usize>().map_or_else(|_| value.get(segment), |index| value.get(index))?;
            value = inner.get_ref();
            Some(inner.span().start)
        });
        offsets.last()
    }

    fn format_location(&self, offset: Option<usize>) -> String {
        let line = offset.map(|offset| 1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count());
        format!("{}{}", self.path.display(), line.map(|line| format!(":{line}")).unwrap_or_default())
    }
}

fn split_setting_path(setting: &str) -> impl Iterator<Item = &str> {
    setting.split(['.', '[', ']']).filter(|segment| !segment.is_empty())
}
