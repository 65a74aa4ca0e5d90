//! The event and endpoint ids that the engine generates.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::clock::Micros;
use crate::entropy::Entropy;
use crate::error::{Error, Result};

macro_rules! define_id {
    ($(#[$doc:meta])* $name:ident, $prefix:literal, $field:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name([u8; 16]);

        impl $name {
            /// A 48-bit Unix time in milliseconds, then 80 random bits. New ids sort last, so inserts touch few pages.
            pub(crate) fn generate(now: Micros, entropy: &Entropy) -> Self {
                let mut bytes: [u8; 16] = entropy.generate_bytes();
                bytes[..6].copy_from_slice(&(now.0 / 1000).to_be_bytes()[2..]);
                Self(bytes)
            }

            /// The inverse of [`to_bytes`](Self::to_bytes).
            pub const fn from_bytes(bytes: [u8; 16]) -> Self {
                Self(bytes)
            }

            /// Returns the binary form that stores use.
            pub const fn to_bytes(self) -> [u8; 16] {
                self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let mut digits = [0; 32];
                hex::encode_to_slice(self.0, &mut digits).map_err(|_| fmt::Error)?;
                f.write_str($prefix)?;
                f.write_str(str::from_utf8(&digits).map_err(|_| fmt::Error)?)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                let bytes = text.strip_prefix($prefix).and_then(|digits| hex::FromHex::from_hex(digits).ok());
                bytes.map(Self).ok_or_else(|| Error::invalid($field, concat!("must be ", $prefix, " and 32 hex digits")))
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                if serializer.is_human_readable() { serializer.collect_str(self) } else { self.0.serialize(serializer) }
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                if deserializer.is_human_readable() {
                    String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
                } else {
                    Deserialize::deserialize(deserializer).map(Self)
                }
            }
        }
    };
}

define_id! {
    /// An event's id: `evt_` and 32 hex digits. It is the same in every attempt, every redelivery and the feed.
    EventId, "evt_", "event_id"
}

define_id! {
    /// An endpoint's id: `wh_` and 32 hex digits.
    EndpointId, "wh_", "webhook_id"
}

impl EventId {
    /// The time at which the id was generated, with millisecond precision.
    pub(crate) fn get_timestamp(self) -> Micros {
        Micros((u128::from_be_bytes(self.0) >> 80) as i64 * 1000)
    }
}
