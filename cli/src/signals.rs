//! Shutdown signals.

use anyhow::Result;

/// Installs handlers for SIGINT and SIGTERM immediately, and returns a future that completes when either arrives.
#[cfg(unix)]
pub(crate) fn listen_for_shutdown() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    })
}

#[cfg(windows)]
pub(crate) fn listen_for_shutdown() -> Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { _ = interrupt.recv().await })
}
