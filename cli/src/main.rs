//! The `hookwright` program.

mod config;
mod demo;
mod http_server;
mod listen;
mod maintenance;
mod serve;
mod signals;
mod stores;
mod verify;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use hookwright::internal::format_error_chain;
use tokio::runtime::{Builder, Runtime};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Webhooks that arrive signed, in order, and are never lost
#[derive(Parser)]
#[command(name = "hookwright", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show ordering, retries, a pause and a resume, on a temporary store and local receivers
    Demo {
        /// Then keep running, with a link to the admin pages
        #[arg(long)]
        pages: bool,
    },
    /// Run the engine and its HTTP API until SIGTERM or Ctrl-C
    Serve(serve::Args),
    /// Receive deliveries on this machine, verify them and print them
    Listen(listen::Args),
    /// Check the signature of a saved delivery
    Verify(verify::Args),
    /// Write a snapshot of a store to a file
    Export(maintenance::TransferArgs),
    /// Load an export into an empty store
    Import(maintenance::TransferArgs),
    /// Reseal everything under HOOKWRIGHT_MASTER_KEY, so that HOOKWRIGHT_PREVIOUS_MASTER_KEYS can be unset
    Rekey(maintenance::StoreArgs),
    /// After restoring a backup, move sequence numbers and feed positions past those that were already used
    Fence(maintenance::StoreArgs),
    /// Create the store or migrate it to the current format, and exit
    Migrate(maintenance::StoreArgs),
    /// Print the SQL that creates or migrates the Postgres schema, to run under another role
    #[cfg(feature = "postgres")]
    Migrations {
        #[command(flatten)]
        store: maintenance::StoreArgs,
        /// The schema's current format version, from its table `about`, or 0 for a new schema
        #[arg(long, default_value = "0", value_name = "VERSION")]
        from: u32,
    },
    /// Print a completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    let runtime = build_main_runtime();
    let result = runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(run_command(command)));
    let Err(error) = result else { return ExitCode::SUCCESS };
    eprintln!("error: {}", format_error_chain(&*error));
    ExitCode::FAILURE
}

/// Leaves one core for the store and the kernel, because a preempted worker delays every task in its queue.
fn build_main_runtime() -> std::io::Result<Runtime> {
    let mut builder = Builder::new_multi_thread();
    if std::env::var_os("TOKIO_WORKER_THREADS").is_none() {
        builder.worker_threads(std::thread::available_parallelism().map_or(1, |cores| (cores.get() - 1).max(1)));
    }
    builder.enable_all().build()
}

async fn run_command(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Demo { pages } => demo::run(pages).await,
        Command::Serve(args) => serve::run(args).await,
        Command::Listen(args) => listen::run(args).await,
        Command::Verify(args) => verify::run(args),
        Command::Export(args) => maintenance::export_store(args).await,
        Command::Import(args) => maintenance::import_store(args).await,
        Command::Rekey(args) => maintenance::rekey_store(args).await,
        Command::Fence(args) => maintenance::fence_store(args).await,
        Command::Migrate(args) => maintenance::migrate_store(args).await,
        #[cfg(feature = "postgres")]
        Command::Migrations { store, from } => maintenance::print_migrations(&store, from),
        Command::Completions { shell } => {
            clap_complete::generate(shell, &mut Cli::command(), "hookwright", &mut std::io::stdout());
            Ok(())
        }
    }
}
