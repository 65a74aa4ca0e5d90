//! Property-based tests, run with a fixed seed.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::{Duration, UNIX_EPOCH};

use base64::prelude::*;
use jiff::Timestamp;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use crate::crypto::{MasterKey, Secret};
use crate::encoding::{
    EndpointConfig, PreparedEvent, Secrets, decode_attempt, decode_outbox_event, encode_attempt, encode_outbox_event,
};
use crate::entropy::Entropy;
use crate::fuzzing::PARSERS;
use crate::model::{Attempt, Cursor, EndpointId, EndpointSpec, EventId, EventType, Mask, NewEvent};
use crate::policy::{is_public, parse_retry_after};
use crate::store::Micros;

const EVENT_TYPE: &str = "[ab_]{1,2}(\\.[ab_]{1,2}){1,3}";
const ANY_TEXT: &str = "(?s).{0,20}";

/// An independent implementation of the address table, from the standard library's predicates and octet ranges.
fn is_special(address: Ipv4Addr) -> bool {
    let [a, b, c, _] = address.octets();
    address.is_private()
        || address.is_loopback()
        || address.is_link_local()
        || address.is_documentation()
        || matches!((a, b, c), (0 | 224.., _, _) | (100, 64..128, _) | (198, 18 | 19, _) | (192, 0, 0) | (192, 88, 99))
        || address.octets() == [168, 63, 129, 16]
}

/// Generates addresses that are biased towards the boundaries of special-purpose networks.
fn generate_ipv4() -> impl Strategy<Value = Ipv4Addr> {
    let octet = |boundaries: &'static [u8]| prop_oneof![3 => proptest::sample::select(boundaries), 1 => any::<u8>()];
    let first = octet(&[0, 10, 100, 127, 168, 169, 172, 192, 198, 203, 223, 224]);
    let second = octet(&[0, 15, 16, 17, 18, 19, 20, 31, 32, 51, 63, 64, 88, 127, 128, 168, 254]);
    (first, second, octet(&[0, 1, 2, 99, 100, 113, 129]), octet(&[16])).prop_map(|(a, b, c, d)| [a, b, c, d].into())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn a_mask_matches_by_whole_segments(pattern in EVENT_TYPE, kind in EVENT_TYPE) {
        let (mut mask_segments, segments): (Vec<_>, Vec<_>) = (pattern.split('.').collect(), kind.split('.').collect());
        let matches = |mask: &str| mask.parse::<Mask>().unwrap().matches(&kind.parse::<EventType>().unwrap());
        assert_eq!(matches(&pattern), mask_segments == segments);
        mask_segments.pop();
        let has_prefix = segments.len() > mask_segments.len() && segments.starts_with(&mask_segments);
        assert_eq!(matches(&format!("{}.*", mask_segments.join("."))), has_prefix);
    }

    #[test]
    fn a_wildcard_is_allowed_only_alone_or_as_the_last_segment(mask in "[ab.*]{0,4}\\*[ab.*]{0,2}") {
        let prefix = mask.strip_suffix(".*").filter(|prefix| prefix.split('.').all(|part| !part.is_empty() && !part.contains('*')));
        assert_eq!(mask.parse::<Mask>().ok().map(|mask| mask.to_string()), (mask == "*" || prefix.is_some()).then_some(mask));
    }

    #[test]
    fn retry_after_in_seconds_is_rounded_up(seconds in 0..1_000_000_u64, thousandths in 0..1000_u64) {
        let delay = parse_retry_after(format!("{seconds}.{thousandths:03}").as_bytes(), None, Timestamp::UNIX_EPOCH);
        assert_eq!(delay, Some(Duration::from_secs(seconds + u64::from(thousandths > 0))));
    }

    #[test]
    fn a_retry_after_date_is_relative_to_the_earlier_clock(until in 0..1_u64 << 32, sent in 0..1_u64 << 32, now in 0..1_u64 << 32) {
        let date = |second| httpdate::fmt_http_date(UNIX_EPOCH + Duration::from_secs(second));
        let delay = parse_retry_after(date(until).as_bytes(), Some(date(sent).as_bytes()), Timestamp::constant(now as i64, 0));
        assert_eq!(delay, Some(Duration::from_secs(until.saturating_sub(sent.min(now)))));
    }

    #[test]
    fn a_secret_of_24_to_64_bytes_gives_the_same_mac_in_every_base64_variant(key in vec(any::<u8>(), 0..80)) {
        let encodings = [BASE64_STANDARD, BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE, BASE64_URL_SAFE_NO_PAD];
        let official = standardwebhooks::Webhook::from_bytes(key.clone()).ok().filter(|_| (24..=64).contains(&key.len()));
        for encoding in encodings {
            let secret = format!("whsec_{}", encoding.encode(&key)).parse::<Secret>().ok();
            let actual = secret.map(|secret| format!("v1,{}", BASE64_STANDARD.encode(secret.compute_standard_mac("id", "1", b"{}"))));
            assert_eq!(actual, official.as_ref().map(|official| official.sign("id", 1, b"{}").unwrap()));
        }
    }

    #[test]
    fn a_cursor_round_trips_if_its_position_fits_in_i64(position in any::<u64>()) {
        let parsed = format!("cur_{position}").parse::<Cursor>().ok().map(|cursor| cursor.to_string());
        assert_eq!(parsed, i64::try_from(position).ok().map(|position| format!("cur_{position}")));
    }

    #[test]
    fn only_a_non_special_ipv4_address_is_public_and_only_natively_or_through_nat64(address in generate_ipv4()) {
        let bits = u128::from(address.to_bits());
        assert_eq!(is_public(address.into()), !is_special(address));
        assert_eq!(is_public(Ipv6Addr::from_bits(0x64_ff9b << 96 | bits).into()), !is_special(address));
        let tunnelled = [Ipv6Addr::from_bits(0x2002 << 112 | bits << 80), address.to_ipv6_mapped(), address.to_ipv6_compatible()];
        assert!(!tunnelled.into_iter().any(|address| is_public(IpAddr::V6(address))));
    }

    #[test]
    fn no_ipv6_address_outside_global_unicast_is_public(address in any::<u128>()) {
        assert!(address >> 125 == 1 || !is_public(Ipv6Addr::from_bits(address).into()));
    }

    #[test]
    fn an_event_round_trips_through_the_outbox_and_row_encodings(
        kind in EVENT_TYPE, [object, text, version] in [ANY_TEXT; 3], tags in vec(ANY_TEXT, 0..3), time in 0..1_i64 << 55,
    ) {
        let event = NewEvent::new(&kind, (&object, &text), &serde_json::json!({&object: text})).unwrap();
        let event = event.created_at(Micros(time).into()).api_version(&version).collection(&text).data_profiles(&tags).tags(tags);
        let id = EventId::from_bytes([7; 16]);
        let staged = decode_outbox_event(&encode_outbox_event(id, event.clone(), Micros(0)).unwrap().encoded).unwrap().event;
        assert_eq!(format!("{staged:?}"), format!("{event:?}"));
        let details = PreparedEvent::decode(PreparedEvent::new(id, staged, Micros(0), "").unwrap().row).unwrap().details;
        assert_eq!((details.api_version, details.audience), (version, event.audience));
    }

    #[test]
    fn an_attempt_round_trips_through_its_encoding(
        (number, duration_ms, status_code) in any::<(u32, u64, Option<u16>)>(),
        time in 0..1_i64 << 55, error in option::of(ANY_TEXT), response_body in option::of(ANY_TEXT),
    ) {
        let attempt = Attempt { number, started_at: Micros(time).into(), duration_ms, status_code, error, response_body };
        assert_eq!(decode_attempt(&encode_attempt(&attempt).unwrap()).unwrap(), attempt);
    }

    #[test]
    fn an_endpoint_config_round_trips_and_opens_only_with_its_own_id(description in ANY_TEXT, tags in vec(ANY_TEXT, 0..3), seed: u64) {
        let (id, key, entropy) = (EndpointId::from_bytes([7; 16]), MasterKey::from([1; 32]), Entropy::from_seed(seed));
        let spec = EndpointSpec { description, tags, ..EndpointSpec::default() };
        let secrets = Secrets { current: Secret::generate_with(&entropy), previous: None, headers: Default::default() };
        let mut config = EndpointConfig::new(0, Micros(0), spec.clone());
        config.seal_secrets(id, &secrets, &key, &entropy).unwrap();
        let encoded = config.encode().unwrap();
        assert!(!String::from_utf8_lossy(&encoded).contains(&secrets.current.expose()[6..]));
        let decoded = EndpointConfig::decode(&encoded).unwrap();
        assert_eq!((decoded.open_secrets(id, &key).unwrap().current, &decoded.spec), (secrets.current, &spec));
        assert!(decoded.open_secrets(EndpointId::from_bytes([8; 16]), &key).is_err());
    }

    #[test]
    fn no_parser_panics_on_a_mutated_seed_input(parser: Index, mutations in vec(any::<(Index, Option<u8>)>(), 0..4)) {
        let parser = parser.get(&PARSERS);
        let mut input = parser.example.to_vec();
        for (index, byte) in mutations {
            let index = index.index(input.len());
            input.splice(index..=index, byte);
        }
        assert!(std::panic::catch_unwind(|| (parser.run)(&input)).is_ok(), "{}", parser.name);
    }
}
