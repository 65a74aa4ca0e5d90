//! Asynchronous DNS resolution. No lookup blocks a thread, so a slow lookup delays no other.

use std::io;
use std::net::IpAddr;

use async_trait::async_trait;
use hickory_resolver::config::{LookupIpStrategy, ResolveHosts};
use hickory_resolver::lookup::Lookup;
use hickory_resolver::net::NetError;
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::proto::op::Query;
use hickory_resolver::proto::rr::{Name, RecordType};
use hickory_resolver::{Hosts, ResolverBuilder, TokioResolver};
use tokio::sync::OnceCell;

#[async_trait]
pub(crate) trait Resolver: Send + Sync + 'static {
    async fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>>;
}

/// Uses the system's hosts file and DNS configuration, which it reads at the first lookup.
#[derive(Default)]
pub(crate) struct SystemResolver(OnceCell<NameSources>);

struct NameSources {
    hosts: Hosts,
    dns: TokioResolver,
}

#[async_trait]
impl Resolver for SystemResolver {
    async fn resolve(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        let load_sources = || async {
            let dns = configure_resolver(TokioResolver::builder_tokio()?).build()?;
            Ok(NameSources { hosts: Hosts::from_system().unwrap_or_default(), dns })
        };
        // Passed as a string, the name would be parsed with rules that reject `_`, which a URL's host may contain.
        let name = Name::from_ascii(name).map_err(|_| io::Error::other("no such host"))?;
        let NameSources { hosts, dns } = self.0.get_or_try_init(load_sources).await.map_err(to_io_error)?;
        match lookup_in_hosts_file(hosts, &name) {
            addresses if addresses.is_empty() => Ok(dns.lookup_ip(name).await.map_err(to_io_error)?.iter().collect()),
            addresses => Ok(addresses),
        }
    }
}

/// Replaces hickory's own hosts file lookup, which would add the other IP family's addresses from DNS.
fn lookup_in_hosts_file(hosts: &Hosts, name: &Name) -> Vec<IpAddr> {
    let lookups =
        [RecordType::A, RecordType::AAAA].map(|kind| hosts.lookup_static_host(&Query::query(name.clone(), kind)));
    lookups.iter().flatten().flat_map(Lookup::answers).filter_map(|record| record.data.ip_addr()).collect()
}

fn configure_resolver(mut builder: ResolverBuilder<TokioRuntimeProvider>) -> ResolverBuilder<TokioRuntimeProvider> {
    let options = builder.options_mut();
    // IPv4 first: the first family's error is the one reported, and most names have an IPv4 address.
    options.ip_strategy = LookupIpStrategy::Ipv4AndIpv6;
    // A lookup waits for both families, so retrying a dropped query would consume the attempt's timeout.
    options.attempts = 0;
    // Query a name as absolute before appending this host's search domains.
    options.ndots = options.ndots.min(1);
    options.use_hosts_file = ResolveHosts::Never;
    builder
}

/// Preserves the OS error code, which distinguishes socket exhaustion from a DNS failure. Drops hickory's message,
/// which can contain this host's search domains.
fn to_io_error(error: NetError) -> io::Error {
    match &error {
        NetError::Io(error) => error.raw_os_error().map_or_else(|| error.kind().into(), io::Error::from_raw_os_error),
        _ if error.is_no_records_found() => io::Error::other("no such host"),
        _ => io::Error::other("no usable answer"),
    }
}

#[cfg(test)]
mod tests {
    use hickory_resolver::config::{NameServerConfig, ResolverConfig};
    use hickory_resolver::proto::op::Message;
    use hickory_resolver::proto::rr::{RData, Record};
    use tokio::net::UdpSocket;

    use super::*;

    const ADDRESS: [u8; 4] = [93, 184, 216, 34];

    /// Uses a DNS server on loopback that answers only `A` queries, and none for names that start with `slow`.
    async fn start_resolver() -> SystemResolver {
        let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let mut server = NameServerConfig::udp([127, 0, 0, 1].into());
        server.connections[0].port = socket.local_addr().unwrap().port();
        tokio::spawn(async move {
            let mut packet = [0; 1500];
            while let Ok((length, client_address)) = socket.recv_from(&mut packet).await {
                let mut reply = Message::from_vec(&packet[..length]).unwrap().into_response();
                let query = reply.queries[0].clone();
                if query.query_type() == RecordType::A && !query.name().to_ascii().starts_with("slow") {
                    let data = RData::A(std::net::Ipv4Addr::from(ADDRESS).into());
                    reply.add_answer(Record::from_rdata(query.name().clone(), 60, data));
                    socket.send_to(&reply.to_vec().unwrap(), client_address).await.unwrap();
                }
            }
        });
        let config = ResolverConfig::from_parts(None, Vec::new(), vec![server]);
        let mut builder = TokioResolver::builder_with_config(config, TokioRuntimeProvider::default());
        builder.options_mut().timeout = std::time::Duration::from_millis(500);
        let mut hosts = Hosts::default();
        hosts.read_hosts_conf(&b"2606:4700::1 pinned.example.com"[..]).unwrap();
        SystemResolver(NameSources { hosts, dns: configure_resolver(builder).build().unwrap() }.into())
    }

    #[tokio::test]
    async fn a_name_resolves_with_an_underscore_and_with_no_answer_for_ipv6() {
        let addresses = start_resolver().await.resolve("my_app.hooks.example.com").await.unwrap();
        assert_eq!(addresses, [IpAddr::from(ADDRESS)]);
    }

    #[tokio::test]
    async fn a_name_in_the_hosts_file_gets_no_address_from_dns() {
        let pinned: IpAddr = "2606:4700::1".parse().unwrap();
        assert_eq!(start_resolver().await.resolve("pinned.example.com").await.unwrap(), [pinned]);
    }

    #[tokio::test]
    async fn a_lookup_that_times_out_does_not_affect_another() {
        let resolver = start_resolver().await;
        let (slow, quick) = tokio::join!(resolver.resolve("slow.example.com"), resolver.resolve("quick.example.com"));
        assert_eq!(slow.unwrap_err().to_string(), "no usable answer");
        assert_eq!(quick.unwrap(), [IpAddr::from(ADDRESS)]);
    }
}
