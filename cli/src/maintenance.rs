//! `hookwright export`, `import`, `rekey`, `fence`, `migrate` and `migrations`. None starts a background task.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use atomic_write_file::AtomicWriteFile;
use hookwright::store::REWIND_JUMP;
use hookwright::transfer::{self, Moved};
use hookwright::{Operator, Rekeyed};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tokio::fs::File;

use crate::config::{Config, read_environment};
use crate::signals;
use crate::stores::StoreAddress;

#[derive(clap::Args)]
pub(crate) struct StoreArgs {
    /// The configuration that names the store
    #[arg(long, short, env = "HOOKWRIGHT_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(crate) struct TransferArgs {
    #[command(flatten)]
    store: StoreArgs,
    /// The export file
    file: PathBuf,
}

impl StoreArgs {
    fn load_config(&self) -> Result<Config> {
        Config::load(self.config.as_deref(), &read_environment())
    }

    /// Starts an engine, runs `operation`, and shuts the engine down even if `operation` fails.
    async fn run_operation<T>(&self, operation: impl AsyncFnOnce(Operator) -> hookwright::Result<T>) -> Result<T> {
        let engine =
            self.load_persistent_config(true)?.create_engine_builder().await?.for_maintenance().start().await?;
        let result = operation(engine.operator()).await;
        engine.shutdown().await?;
        Ok(result?)
    }

    /// Rejects the memory store. With `must_exist`, a mistyped path or schema fails instead of creating an empty store.
    fn load_persistent_config(&self, must_exist: bool) -> Result<Config> {
        let mut config = self.load_config()?;
        config.postgres.must_exist = must_exist;
        match &config.store {
            StoreAddress::Memory => bail!("this command needs a persistent store, and `store` is \"memory:\""),
            StoreAddress::Redb(path) if must_exist && !path.exists() => bail!("{} doesn't exist", path.display()),
            _ => Ok(config),
        }
    }
}

/// Creates the file atomically, readable only by its owner. On Linux it is unnamed until it is complete, so even
/// SIGKILL leaves no partial file.
pub(crate) async fn export_store(TransferArgs { store, file: path }: TransferArgs) -> Result<()> {
    let check_absent = || if path.exists() { Err(anyhow!("{} exists already", path.display())) } else { Ok(()) };
    check_absent()?;
    let config = store.load_persistent_config(true)?;
    let (key, store) = (config.load_master_key()?, config.store.open(&config.postgres).await?);
    let format_write_error = || format!("can't write {}", path.display());
    let (shutdown, mut options) = (signals::listen_for_shutdown()?, AtomicWriteFile::options());
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let temporary_file = options.open(&path).with_context(format_write_error)?;

    let writer = File::from_std(temporary_file.try_clone()?);
    let counts = tokio::select! {
        counts = transfer::export(&*store, &key, writer, create_progress_bar()?) => counts.map_err(Into::into),
        () = shutdown => Err(anyhow!("the export was interrupted")),
    };
    store.close().await;
    let counts = counts?;
    check_absent()?;
    temporary_file.commit().with_context(format_write_error)?;
    print_counts("Exported", counts);
    Ok(())
}

pub(crate) async fn import_store(TransferArgs { store, file: path }: TransferArgs) -> Result<()> {
    let config = store.load_persistent_config(false)?;
    let file = File::open(&path).await.with_context(|| format!("can't read {}", path.display()))?;
    let (key, store) = (config.load_master_key()?, config.store.open(&config.postgres).await?);
    let counts = transfer::import(&*store, &key, file, create_progress_bar()?).await;
    store.close().await;
    print_counts("Imported", counts.with_context(|| format!("can't import {}", path.display()))?);
    Ok(())
}

pub(crate) async fn rekey_store(store: StoreArgs) -> Result<()> {
    let Rekeyed { endpoints, receipts, .. } = store.run_operation(async |operator| operator.rekey().await).await?;
    println!("Resealed {endpoints} endpoints and {receipts} receipts. The previous master keys are no longer needed.");
    Ok(())
}

pub(crate) async fn fence_store(store: StoreArgs) -> Result<()> {
    store.run_operation(async |operator| operator.fence().await).await?;
    println!("Ended all leases, and moved sequence numbers and feed positions {REWIND_JUMP} ahead.");
    Ok(())
}

/// Opening a store migrates it.
pub(crate) async fn migrate_store(store: StoreArgs) -> Result<()> {
    let config = store.load_persistent_config(false)?;
    config.store.open(&config.postgres).await?.close().await;
    println!("The store is in the current format.");
    Ok(())
}

#[cfg(feature = "postgres")]
pub(crate) fn print_migrations(store: &StoreArgs, from: u32) -> Result<()> {
    print!("{}", store.load_config()?.postgres.build_options().migration_sql(from)?);
    Ok(())
}

/// Returns the progress callback of a bar that is drawn only on a terminal.
fn create_progress_bar() -> Result<impl FnMut(u64, u64)> {
    let style = ProgressStyle::with_template("{wide_bar} {percent:>3} %, {eta} left")?;
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    Ok(move |done, total| {
        if bar.length().is_none() {
            bar.set_length(total);
        }
        bar.set_position(done);
    })
}

fn print_counts(verb: &str, Moved { orgs, endpoints, events, deliveries, .. }: Moved) {
    println!("{verb} {orgs} organisations, {endpoints} endpoints, {events} events and {deliveries} deliveries.");
}
