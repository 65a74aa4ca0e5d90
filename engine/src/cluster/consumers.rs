//! The consumers of notices and audit entries. Each has its own outbox topic, so each receives every row.

use std::collections::BTreeMap;

use bytes::Bytes;
use parking_lot::RwLock;
use sha2::{Digest, Sha256};

use crate::error::{Error, Result};
use crate::store::{OutboxItem, Topic};

const MAX_NAME_BYTES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ConsumerKind {
    Notices,
    Audit,
}

/// Nodes with the same consumer id share its rows. The name is empty for the host's unnamed consumer.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ConsumerId {
    pub(crate) kind: ConsumerKind,
    pub(crate) name: String,
}

impl ConsumerKind {
    pub(crate) const ALL: [Self; 2] = [Self::Notices, Self::Audit];

    pub(crate) fn with_name(self, name: &str) -> ConsumerId {
        ConsumerId { kind: self, name: name.into() }
    }

    fn get_key_prefix(self) -> &'static str {
        match self {
            Self::Notices => "consumer/notices/",
            Self::Audit => "consumer/audit/",
        }
    }

    pub(crate) fn get_unnamed_topic(self) -> Topic {
        match self {
            Self::Notices => Topic::Notices,
            Self::Audit => Topic::Audit,
        }
    }
}

impl ConsumerId {
    pub(crate) fn check_name(&self) -> Result<()> {
        if self.name.len() > MAX_NAME_BYTES || !self.name.bytes().all(|byte| byte.is_ascii_graphic()) {
            let rule = format!("must be at most {MAX_NAME_BYTES} printable ASCII characters, without spaces");
            return Err(Error::invalid("consumer name", rule));
        }
        Ok(())
    }

    pub(super) fn to_registry_key(&self) -> String {
        format!("{}{}", self.kind.get_key_prefix(), self.name)
    }

    pub(super) fn from_registry_key(key: &str) -> Option<Self> {
        ConsumerKind::ALL.into_iter().find_map(|kind| Some(kind.with_name(key.strip_prefix(kind.get_key_prefix())?)))
    }

    pub(crate) fn get_topic(&self) -> Topic {
        if self.name.is_empty() {
            return self.kind.get_unnamed_topic();
        }
        let digest = Sha256::digest(self.to_registry_key());
        Topic::Consumer(u64::from_be_bytes(std::array::from_fn(|index| digest[index])))
    }
}

/// The topics of the named consumers, as of the last registry read.
#[derive(Default)]
pub(crate) struct ConsumerTopics(RwLock<BTreeMap<Topic, ConsumerKind>>);

impl ConsumerTopics {
    pub(super) fn replace_topics<'a>(&self, consumers: impl Iterator<Item = &'a ConsumerId>) {
        let named = consumers.filter(|consumer| !consumer.name.is_empty());
        *self.0.write() = named.map(|consumer| (consumer.get_topic(), consumer.kind)).collect();
    }

    /// Returns one row for each consumer of `kind`. The unnamed consumer always gets one, so it can register later.
    pub(crate) fn create_outbox_rows(&self, kind: ConsumerKind, encoded: Bytes) -> Vec<OutboxItem> {
        let named = self.0.read();
        let named = named.iter().filter(|(_, topic_kind)| **topic_kind == kind).map(|(topic, _)| *topic);
        named.chain([kind.get_unnamed_topic()]).map(|topic| OutboxItem { topic, encoded: encoded.clone() }).collect()
    }
}
