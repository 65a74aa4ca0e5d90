//! An endpoint's signing secret.

use std::fmt;
use std::str::FromStr;

use base64::Engine as _;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use hmac::{Hmac, KeyInit, Mac};
use rand::distr::{Alphanumeric, SampleString};
use serde::{Deserialize, Deserializer, Serializer, de};
use sha2::Sha256;
use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

use crate::entropy::Entropy;
use crate::error::{Error, Result};

const PREFIX: &str = "whsec_";

/// Secrets imported from other senders are often random letters, not encoded bytes, so trailing bits may be set.
const LENIENT_BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

/// An endpoint's signing secret: `whsec_` and the base64 of 24 to 64 bytes.
///
/// It has no `Display` or `Serialize`, and `Debug` omits the value. Only [`expose`](Self::expose) returns it.
#[derive(Clone)]
pub struct Secret {
    text: Zeroizing<String>,
    keyed_by_bytes: Hmac<Sha256>,
    keyed_by_text: Hmac<Sha256>,
}

impl Secret {
    /// Generates a random secret.
    pub fn generate() -> Self {
        Self::generate_with(&Entropy::default())
    }

    /// Generates 48 alphanumeric characters, which decode to the same 36 bytes in both base64 alphabets, unpadded.
    pub(crate) fn generate_with(entropy: &Entropy) -> Self {
        let mut text = Zeroizing::new(String::from(PREFIX));
        entropy.with_rng(|rng| Alphanumeric.append_string(rng, &mut text, 48));
        text.parse().expect("48 letters and digits are base64")
    }

    /// Returns the secret as a string, to be shown once to the endpoint's owner.
    pub fn expose(&self) -> &str {
        &self.text
    }

    /// Computes the MAC for the `webhook-signature` header, keyed with the decoded bytes.
    pub(crate) fn compute_standard_mac(&self, id: &str, timestamp: &str, body: &[u8]) -> [u8; 32] {
        compute_mac(&self.keyed_by_bytes, &[id.as_bytes(), b".", timestamp.as_bytes(), b".", body])
    }

    /// Computes the MAC for the `<prefix>-signature` header, keyed with the whole `whsec_…` string.
    pub(crate) fn compute_prefixed_mac(&self, timestamp: &str, body: &[u8]) -> [u8; 32] {
        compute_mac(&self.keyed_by_text, &[timestamp.as_bytes(), b".", body])
    }

    /// For `#[serde(serialize_with)]` on the fields that must contain the secret in plaintext.
    pub(crate) fn serialize_exposed<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.expose())
    }
}

fn compute_mac(keyed_hmac: &Hmac<Sha256>, parts: &[&[u8]]) -> [u8; 32] {
    parts.iter().fold(keyed_hmac.clone(), Mac::chain_update).finalize().into_bytes().into()
}

impl FromStr for Secret {
    type Err = Error;

    /// Accepts either base64 alphabet, with or without padding. Errors never contain `text`.
    fn from_str(text: &str) -> Result<Self> {
        let create_error = || Error::invalid("secret", "must be whsec_ and the base64 of 24 to 64 bytes");
        let encoded = text.strip_prefix(PREFIX).filter(|encoded| encoded.len() <= 88).ok_or_else(create_error)?;
        let standard = Zeroizing::new(encoded.replace('-', "+").replace('_', "/"));
        let key = Zeroizing::new(LENIENT_BASE64.decode(&*standard).map_err(|_| create_error())?);
        if !(24..=64).contains(&key.len()) {
            return Err(create_error());
        }
        Ok(Self {
            text: Zeroizing::new(text.into()),
            keyed_by_bytes: Hmac::new_from_slice(&key).map_err(|_| create_error())?,
            keyed_by_text: Hmac::new_from_slice(text.as_bytes()).map_err(|_| create_error())?,
        })
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Zeroizing::new(String::deserialize(deserializer)?).parse().map_err(de::Error::custom)
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.text.as_bytes().ct_eq(other.text.as_bytes()).into()
    }
}

impl Eq for Secret {}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(…)")
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::*;

    use super::*;

    #[test]
    fn both_macs_match_the_published_vector() {
        let secret: Secret = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw".parse().unwrap();
        let (id, time, body) = ("msg_p5jXN8AQM9LWM0D4loKWxJek", "1614265330", br#"{"test": 2432232314}"#);
        let expected_standard = "g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=";
        let expected_prefixed = "2e37df5d4a028c51a7f3133d64ae1e300d2c2c900f1b1d49d4369ad2530f8964";
        assert_eq!(BASE64_STANDARD.encode(secret.compute_standard_mac(id, time, body)), expected_standard);
        assert_eq!(hex::encode(secret.compute_prefixed_mac(time, body)), expected_prefixed);
    }

    #[test]
    fn a_generated_secret_decodes_identically_in_both_alphabets() {
        let secret = Secret::generate_with(&Entropy::from_seed(1));
        let encoded = secret.expose().strip_prefix(PREFIX).unwrap();
        assert_eq!(BASE64_STANDARD.decode(encoded).unwrap().len(), 36);
        assert_eq!(BASE64_STANDARD.decode(encoded), BASE64_URL_SAFE.decode(encoded));
    }

    #[test]
    fn every_base64_variant_of_a_key_gives_the_same_mac_and_is_stored_verbatim() {
        let key = [0xfb; 32];
        let encodings = [BASE64_STANDARD, BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE, BASE64_URL_SAFE_NO_PAD];
        let macs = encodings.map(|encoding| {
            let text = format!("{PREFIX}{}", encoding.encode(key));
            let secret: Secret = text.parse().unwrap();
            assert_eq!(secret.expose(), text);
            secret.compute_standard_mac("id", "1", b"{}")
        });
        assert_eq!(macs, [macs[0]; 4]);
    }

    #[test]
    fn an_invalid_secret_is_rejected_and_not_included_in_the_error() {
        let encode = |length: usize| format!("{PREFIX}{}", BASE64_STANDARD.encode(vec![7; length]));
        for invalid in [encode(23), encode(65), encode(32).replace(PREFIX, ""), format!("{}!", encode(30))] {
            let error = invalid.parse::<Secret>().unwrap_err().to_string();
            assert!(error.starts_with("invalid secret") && !error.contains("BwcH"), "{error}");
        }
        assert!(!format!("{:?}", encode(64).parse::<Secret>().unwrap()).contains("BwcH"));
    }
}
