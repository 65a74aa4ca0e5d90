//! An HTTP/1.1 server with a connection limit, and timeouts for slow request headers and stalled readers.

use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutWriter;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// Timeout for reading a request's headers, including the idle time before them, and for each write.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(30);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(15);
/// How long unread input is discarded before a socket closes. Closing it earlier would reset the connection, and a
/// client that is still sending would never see the error response.
const LINGER_TIMEOUT: Duration = Duration::from_secs(2);
const LINGER_BYTES: u64 = 128 << 20;

pub(crate) fn bind(address: SocketAddr) -> Result<TcpListener> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        socket.listen(4096)
    };
    listen().with_context(|| format!("can't listen on {address}"))
}

/// Serves until `shutdown` completes, and then waits up to `SHUTDOWN_TIMEOUT` for the requests in flight.
pub(crate) async fn serve(listener: TcpListener, router: Router, shutdown: impl Future<Output = ()>) {
    // Connections get 3/8 of the open file limit: the engine uses half, and the store needs a few.
    let open_file_limit = rlimit::increase_nofile_limit(0).unwrap_or(1024).min(1 << 20) as usize;
    let (connection_permits, mut shutdown) = (Arc::new(Semaphore::new(open_file_limit * 3 / 8)), pin!(shutdown));
    let (connections, cancellation) = (TaskTracker::new(), CancellationToken::new());
    loop {
        let accept = async { (Arc::clone(&connection_permits).acquire_owned().await, listener.accept().await) };
        match tokio::select! { accepted = accept => accepted, () = &mut shutdown => break } {
            (permit, Ok((socket, _))) => {
                _ = socket.set_nodelay(true);
                let connection = serve_connection(socket, router.clone(), cancellation.child_token());
                connections.spawn(async move { (connection.await, permit) });
            }
            (_, Err(error)) => {
                tracing::warn!(%error, "accepting a connection failed");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    cancellation.cancel();
    connections.close();
    _ = timeout(SHUTDOWN_TIMEOUT, connections.wait()).await;
}

async fn serve_connection(socket: impl AsyncRead + AsyncWrite, router: Router, cancellation: CancellationToken) {
    let mut socket = pin!(TimeoutWriter::new(socket));
    socket.as_mut().set_timeout_pinned(Some(CLIENT_TIMEOUT));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(CLIENT_TIMEOUT);
    let mut connection = http.serve_connection(TokioIo::new(socket.as_mut()), TowerToHyperService::new(router));
    let result = cancellation.run_until_cancelled(&mut connection).await;
    if result.is_none() {
        Pin::new(&mut connection).graceful_shutdown();
        _ = connection.await;
    } else if let Some(Ok(())) = result {
        drop(connection);
        _ = timeout(LINGER_TIMEOUT, tokio::io::copy(&mut socket.take(LINGER_BYTES), &mut tokio::io::sink())).await;
    }
}

#[cfg(test)]
mod tests {
    use axum::routing::get;
    use tokio::io::AsyncWriteExt;
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_client_that_stops_sending_or_reading_times_out() {
        for request in ["", "GET / HTT", "GET / HTTP/1.1\r\n\r\n"] {
            let (mut client, server) = tokio::io::duplex(1024);
            client.write_all(request.as_bytes()).await.unwrap();
            let started_at = Instant::now();
            let router = Router::new().route("/", get(async || vec![0; 1 << 20]));
            serve_connection(server, router, CancellationToken::new()).await;
            assert_eq!(started_at.elapsed().as_secs(), 30, "{request}");
        }
    }
}
