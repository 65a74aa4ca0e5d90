//! The keys and values of the registry. Values are JSON after a version byte.
//!
//! | Key | Value |
//! |---|---|
//! | `node/<id>` | a [`NodeEntry`], rewritten with each heartbeat |
//! | `consumer/<kind>/<name>` | empty, rewritten with each heartbeat of a node that has the consumer |
//! | `retention` | the effective retention |
//! | `admin_only_types` | the types that SQL publishing marks admin-only |

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::ConsumerId;
use crate::clock::Micros;
use crate::encoding::Encoding;
use crate::error::Result;
use crate::model::EventType;
use crate::policy::NodeRules;
use crate::store::{Registry, RegistryChange, RegistryEntry};

const ENCODING: Encoding = Encoding::REGISTRY_ENTRY;
pub(super) const NODE_KEY_PREFIX: &str = "node/";
pub(super) const RETENTION_KEY: &str = "retention";
pub(super) const ADMIN_ONLY_TYPES_KEY: &str = "admin_only_types";
/// A readiness probe writes this key. Nothing reads it.
pub(super) const PROBE_KEY: &str = "probe";

/// A node counts as running for this long after its last heartbeat.
pub(super) const NODE_TTL: Duration = Duration::from_mins(1);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct NodeEntry {
    #[serde(skip)]
    pub(super) key: String,
    pub(super) started_at: Micros,
    /// `None` for the default.
    pub(super) retention: Option<Duration>,
    /// `None` for a node that doesn't deliver.
    pub(super) delivery: Option<DeliveryEntry>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct DeliveryEntry {
    pub(super) timeout: Duration,
    /// The maximum age of an endpoint view on which the node may start an attempt.
    pub(super) view_ttl: Duration,
    pub(super) rules: NodeRules,
}

/// The registry, decoded.
#[derive(Default)]
pub(crate) struct RegistryView {
    /// The running nodes, sorted by start time.
    pub(super) nodes: Vec<NodeEntry>,
    pub(super) expired_node_keys: Vec<String>,
    /// The time since each consumer's last heartbeat.
    pub(crate) consumer_ages: BTreeMap<ConsumerId, Duration>,
    pub(super) retention: Option<Duration>,
    pub(super) admin_only_types: Vec<EventType>,
    pub(super) rewind_count: u64,
}

impl RegistryView {
    pub(crate) fn decode(registry: &Registry) -> Result<Self> {
        let mut view = Self { rewind_count: registry.rewind_count, ..Self::default() };
        for RegistryEntry { key, value, age } in &registry.entries {
            let consumer = ConsumerId::from_registry_key(key);
            match key.as_str() {
                RETENTION_KEY => view.retention = Some(ENCODING.decode_json(value)?),
                ADMIN_ONLY_TYPES_KEY => view.admin_only_types = ENCODING.decode_json(value)?,
                _ if !Self::is_node_key(key) => view.consumer_ages.extend(consumer.zip(Some(*age))),
                _ if *age < NODE_TTL => view.nodes.push(NodeEntry { key: key.clone(), ..ENCODING.decode_json(value)? }),
                _ => view.expired_node_keys.push(key.clone()),
            }
        }
        view.nodes.sort_by_key(|node| node.started_at);
        Ok(view)
    }

    pub(crate) fn is_node_key(key: &str) -> bool {
        key.starts_with(NODE_KEY_PREFIX)
    }

    /// Returns the running nodes that deliver, except the one with `except_key`.
    pub(super) fn list_other_senders<'a>(&'a self, except_key: &'a str) -> impl Iterator<Item = &'a DeliveryEntry> {
        self.nodes.iter().filter(move |node| node.key != except_key).filter_map(|node| node.delivery.as_ref())
    }
}

pub(super) fn put_entry(key: &str, value: &impl Serialize) -> Result<RegistryChange> {
    Ok(RegistryChange { key: key.into(), value: Some(ENCODING.encode_json(value)?.into()) })
}

pub(super) fn delete_entry(key: &str) -> RegistryChange {
    RegistryChange { key: key.into(), value: None }
}
