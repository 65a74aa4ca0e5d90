//! Keys for `serve` without a configuration file. They are generated on first start, in the working directory.

use std::io::Write;
use std::net::SocketAddr;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use hookwright::{MasterKey, Role};
use hookwright_api::{Caller, Scope};
use rand::distr::{Alphanumeric, SampleString};
use tempfile::NamedTempFile;

use crate::config::{Config, read_text};
use crate::stores::StoreAddress;

const MASTER_KEY_FILE: &str = "hookwright-master.key";
const API_KEY_FILE: &str = "hookwright-api.key";

/// Adds to `config` the keys that the environment didn't set. Returns whether the API key is from `API_KEY_FILE`.
pub(super) fn load_or_generate_keys(config: &mut Config) -> Result<bool> {
    if config.master_key_file.is_some() {
        // No key is generated beside the store: if the file is missing, startup fails when the key is read.
        if Path::new(MASTER_KEY_FILE).exists() {
            tracing::warn!("{MASTER_KEY_FILE} is in the working directory: keep it separate from store backups");
        }
    } else if let (None, StoreAddress::Redb(store)) = (&config.master_key, &config.store) {
        ensure!(
            Path::new(MASTER_KEY_FILE).exists() || !store.exists(),
            "{} exists, and its master key is in neither HOOKWRIGHT_MASTER_KEY nor {MASTER_KEY_FILE}",
            store.display()
        );
        let master_key = read_or_create_key_file(MASTER_KEY_FILE, || MasterKey::generate().expose())?;
        config.master_key = Some(master_key.parse().context(MASTER_KEY_FILE)?);
    }
    if !config.keys.is_empty() {
        return Ok(false);
    }
    let generate_token = || format!("hw_{}", Alphanumeric.sample_string(&mut rand::rng(), 40));
    let token = read_or_create_key_file(API_KEY_FILE, generate_token)?;
    let caller = Caller::operator(Role::Admin, [Scope::ManageWebhooks, Scope::PublishEvents, Scope::OperateEngine]);
    config.keys.add_token(&token, caller.actor(API_KEY_FILE)).context(API_KEY_FILE)?;
    Ok(true)
}

/// A new file is created atomically, and only its owner can read it.
fn read_or_create_key_file(file_name: &str, generate_key: impl FnOnce() -> String) -> Result<String> {
    let create_file = || {
        let mut file = NamedTempFile::new_in(".")?;
        writeln!(file, "{}", generate_key())?;
        file.as_file().sync_all()?;
        anyhow::Ok(file.persist_noclobber(file_name)?)
    };
    if !Path::new(file_name).exists() {
        create_file().with_context(|| format!("can't write {file_name}"))?;
    }
    Ok(read_text(file_name.as_ref())?.trim().into())
}

/// The printed command reads the API key from its file, which keeps the key out of logs.
pub(super) fn print_example(address: SocketAddr) {
    println!(
        r#"Hookwright is ready. In this directory, publish an event with:

curl http://{address}/v1/events \
  -H "Authorization: Bearer $(cat {API_KEY_FILE})" -H "X-Org-Id: 1" \
  -d '{{"type": "card.updated", "object": {{"type": "card", "id": "c1"}}, "data": {{"title": "Refunds"}}}}'

The API is described at http://{address}/openapi.json"#
    );
}
