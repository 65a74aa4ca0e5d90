//! Classifies IP addresses as public or not, according to IANA's special-purpose address registries.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{Ipv4Net, Ipv6Net};

const NON_PUBLIC_V4: [Ipv4Net; 16] = [
    new_v4_net([0, 0, 0, 0], 8),        // this network
    new_v4_net([10, 0, 0, 0], 8),       // private
    new_v4_net([100, 64, 0, 0], 10),    // carrier-grade NAT
    new_v4_net([127, 0, 0, 0], 8),      // loopback
    new_v4_net([168, 63, 129, 16], 32), // Azure's platform services
    new_v4_net([169, 254, 0, 0], 16),   // link-local, including cloud metadata services
    new_v4_net([172, 16, 0, 0], 12),    // private
    new_v4_net([192, 0, 0, 0], 24),     // protocol assignments
    new_v4_net([192, 0, 2, 0], 24),     // documentation
    new_v4_net([192, 88, 99, 0], 24),   // 6to4 relays
    new_v4_net([192, 168, 0, 0], 16),   // private
    new_v4_net([198, 18, 0, 0], 15),    // benchmarking
    new_v4_net([198, 51, 100, 0], 24),  // documentation
    new_v4_net([203, 0, 113, 0], 24),   // documentation
    new_v4_net([224, 0, 0, 0], 4),      // multicast
    new_v4_net([240, 0, 0, 0], 4),      // reserved, and broadcast
];

const GLOBAL_UNICAST: Ipv6Net = new_v6_net(0x2000, 0, 3);

const NON_PUBLIC_V6: [Ipv6Net; 4] = [
    new_v6_net(0x2001, 0, 23),     // protocol assignments, including Teredo
    new_v6_net(0x2001, 0xdb8, 32), // documentation
    new_v6_net(0x2002, 0, 16),     // 6to4
    new_v6_net(0x3fff, 0, 20),     // documentation
];

/// A NAT64 gateway translates these addresses to the IPv4 address in their last 32 bits.
const NAT64: Ipv6Net = new_v6_net(0x64, 0xff9b, 96);

pub(crate) fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => !NON_PUBLIC_V4.iter().any(|network| network.contains(&address)),
        IpAddr::V6(address) if NAT64.contains(&address) => {
            let [.., a, b, c, d] = address.octets();
            is_public([a, b, c, d].into())
        }
        IpAddr::V6(address) => {
            GLOBAL_UNICAST.contains(&address) && !NON_PUBLIC_V6.iter().any(|network| network.contains(&address))
        }
    }
}

const fn new_v4_net([a, b, c, d]: [u8; 4], prefix_length: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(a, b, c, d), prefix_length)
}

const fn new_v6_net(a: u16, b: u16, prefix_length: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(a, b, 0, 0, 0, 0, 0, 0), prefix_length)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn special_purpose_networks_are_not_public_including_their_boundaries() {
        let non_public = "0.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 127.0.0.1 168.63.129.16 169.254.169.254 \
            172.16.0.0 172.31.255.255 192.0.0.8 192.0.2.1 192.88.99.1 192.168.1.1 198.19.255.255 198.51.100.1 \
            203.0.113.1 224.0.0.1 255.255.255.255 :: ::1 ::ffff:8.8.8.8 ::10.0.0.1 fc00::1 fe80::1 ff02::1 2001::1 \
            2001:1ff::1 2001:db8::1 2002:808:808::1 3fff:fff::1 64:ff9b::10.0.0.1 64:ff9b:1::8.8.8.8";
        for address in non_public.split_whitespace() {
            assert!(!is_public(address.parse().unwrap()), "{address}");
        }
    }

    #[test]
    fn addresses_adjacent_to_special_purpose_networks_are_public() {
        let public = "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 168.63.129.17 172.15.255.255 \
            172.32.0.0 192.0.1.1 198.20.0.0 223.255.255.255 2001:200::1 2606:4700::1 3fff:1000::1 64:ff9b::8.8.8.8";
        for address in public.split_whitespace() {
            assert!(is_public(address.parse().unwrap()), "{address}");
        }
    }
}
