//! A loopback TCP proxy to a cluster, which injects network faults.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tokio::io;
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::sync::broadcast;

use crate::Cluster;

/// Runs every proxy, so that synchronous and asynchronous tests can both start one.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// A proxy that runs until this process exits.
#[derive(Debug)]
pub struct TcpProxy {
    port: u16,
    server_port: u16,
    faults: broadcast::Sender<Fault>,
    is_rejecting: AtomicBool,
    rejected_count: AtomicUsize,
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    Close,
    Blackhole,
}

impl TcpProxy {
    /// Starts a proxy that forwards nothing on a new connection until `connect_delay` has elapsed.
    pub fn start(cluster: &Cluster, connect_delay: Duration) -> Arc<Self> {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let (port, server_port) = (listener.local_addr().unwrap().port(), cluster.get_port());
        let (is_rejecting, rejected_count) = Default::default();
        let proxy =
            Arc::new(Self { port, server_port, faults: broadcast::Sender::new(16), is_rejecting, rejected_count });
        RUNTIME.spawn(Arc::clone(&proxy).accept_connections(listener, connect_delay));
        proxy
    }

    /// Replaces the server's port in `url` with the proxy's.
    pub fn rewrite_url(&self, url: &str) -> String {
        url.replace(&format!(":{}/", self.server_port), &format!(":{}/", self.port))
    }

    /// Closes the currently open connections.
    pub fn close_connections(&self) {
        self.faults.send(Fault::Close).expect("a connection should be open");
    }

    /// Stops forwarding on the currently open connections, and never closes them.
    pub fn blackhole_connections(&self) {
        self.faults.send(Fault::Blackhole).expect("a connection should be open");
    }

    /// Closes the open connections, and each new one for `duration`. Returns the number of new connections.
    pub async fn reject_connections(&self, duration: Duration) -> usize {
        self.is_rejecting.store(true, SeqCst);
        self.close_connections();
        tokio::time::sleep(duration).await;
        self.is_rejecting.store(false, SeqCst);
        self.rejected_count.swap(0, SeqCst)
    }

    async fn accept_connections(self: Arc<Self>, listener: std::net::TcpListener, connect_delay: Duration) {
        let listener = TcpListener::from_std(listener).unwrap();
        while let Ok((client, _)) = listener.accept().await {
            if self.is_rejecting.load(SeqCst) {
                self.rejected_count.fetch_add(1, SeqCst);
            } else {
                tokio::spawn(Arc::clone(&self).forward_connection(client, connect_delay));
            }
        }
    }

    async fn forward_connection(self: Arc<Self>, mut client: TcpStream, connect_delay: Duration) -> io::Result<()> {
        let mut faults = self.faults.subscribe();
        let mut server = TcpStream::connect(("127.0.0.1", self.server_port)).await?;
        client.set_nodelay(true).and(server.set_nodelay(true))?;
        tokio::time::sleep(connect_delay).await;
        let fault = tokio::select! {
            result = io::copy_bidirectional(&mut client, &mut server) => return result.map(drop),
            fault = faults.recv() => fault,
        };
        drop(faults);
        if let Ok(Fault::Blackhole) = fault { std::future::pending().await } else { Ok(()) }
    }
}
