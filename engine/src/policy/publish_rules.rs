//! Merges the nodes' catalogs and limits into the validation rules for events that are published from SQL.
//!
//! A node that uses a setting's default never overrides a node that configures the setting.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::model::{Catalog, EventType, Limits};
use crate::settings::Settings;
use crate::store::PublishRules;

/// One node's contribution to the rules, stored in its registry entry. `None` means the default.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct NodeRules {
    types: Option<Vec<EventType>>,
    admin_only_types: Vec<EventType>,
    api_version: Option<String>,
    data_bytes: Option<usize>,
    data_depth: Option<usize>,
    list_items: Option<usize>,
    idempotency_window: Option<std::time::Duration>,
}

impl NodeRules {
    pub(crate) fn new(settings: &Settings, catalog: &Catalog) -> Self {
        fn omit_default<T: PartialEq>(value: T, default: T) -> Option<T> {
            (value != default).then_some(value)
        }

        let (limits, defaults) = (&settings.limits, Settings::default());
        Self {
            types: catalog.list_accepted_types(),
            admin_only_types: catalog.list_admin_only_types(),
            api_version: omit_default(settings.api_version.clone(), defaults.api_version),
            data_bytes: omit_default(limits.data_bytes, defaults.limits.data_bytes),
            data_depth: omit_default(limits.data_depth, defaults.limits.data_depth),
            list_items: omit_default(limits.list_items, defaults.limits.list_items),
            idempotency_window: omit_default(limits.idempotency_window, defaults.limits.idempotency_window),
        }
    }
}

/// `nodes` are the running nodes with delivery enabled, ordered by start time.
///
/// A type in `stored_admin_only_types` stays admin-only until a running node lists it without that flag. Otherwise its
/// events would reach member endpoints while the nodes that list it are down.
pub(crate) fn merge_publish_rules(nodes: &[&NodeRules], stored_admin_only_types: &[EventType]) -> PublishRules {
    let types: BTreeSet<_> = nodes.iter().flat_map(|node| node.types.iter().flatten()).collect();
    let unlisted = stored_admin_only_types.iter().filter(|kind| !types.contains(kind));
    let admin_only_types: BTreeSet<_> = nodes.iter().flat_map(|node| &node.admin_only_types).chain(unlisted).collect();

    let Settings { api_version, limits, .. } = Settings::default();
    let get_max = |field: fn(&NodeRules) -> Option<usize>| nodes.iter().filter_map(|node| field(node)).max();
    let idempotency_window = nodes.iter().filter_map(|node| node.idempotency_window).max();
    PublishRules {
        types: (!types.is_empty()).then(|| types.into_iter().cloned().collect()),
        admin_only_types: admin_only_types.into_iter().cloned().collect(),
        api_version: nodes.iter().rev().find_map(|node| node.api_version.clone()).unwrap_or(api_version),
        limits: Limits {
            data_bytes: get_max(|node| node.data_bytes).unwrap_or(limits.data_bytes),
            data_depth: get_max(|node| node.data_depth).unwrap_or(limits.data_depth),
            list_items: get_max(|node| node.list_items).unwrap_or(limits.list_items),
            idempotency_window: idempotency_window.unwrap_or(limits.idempotency_window),
            ..limits
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_types(names: &[&str]) -> Vec<EventType> {
        names.iter().map(|name| name.parse().unwrap()).collect()
    }

    fn create_rules(types: &[&str], admin_only_types: &[&str], api_version: &str, data_bytes: usize) -> NodeRules {
        NodeRules {
            types: Some(parse_types(types)),
            admin_only_types: parse_types(admin_only_types),
            api_version: Some(api_version.into()),
            data_bytes: Some(data_bytes),
            ..NodeRules::default()
        }
    }

    #[test]
    fn a_node_with_default_settings_overrides_nothing() {
        let configured = create_rules(&["a.b", "a.c"], &["a.c"], "2", 100);
        let expected = merge_publish_rules(&[&configured], &[]);
        assert_eq!(merge_publish_rules(&[&configured, &NodeRules::default()], &[]), expected);
    }

    #[test]
    fn during_a_deploy_the_types_and_restrictions_of_both_versions_apply() {
        let old = create_rules(&["a.b", "a.c"], &["a.c"], "2", 200);
        let new = create_rules(&["a.c", "a.d"], &[], "3", 100);
        let merged = merge_publish_rules(&[&old, &new], &[]);
        assert_eq!(merged.types, Some(parse_types(&["a.b", "a.c", "a.d"])));
        assert_eq!(merged.admin_only_types, parse_types(&["a.c"]));
        assert_eq!((merged.api_version.as_str(), merged.limits.data_bytes), ("3", 200));
    }

    #[test]
    fn a_type_stays_admin_only_until_a_catalog_lists_it_without_the_flag() {
        let stored = parse_types(&["a.c"]);
        assert_eq!(merge_publish_rules(&[&NodeRules::default()], &stored).admin_only_types, stored);
        let unrestricted = create_rules(&["a.c"], &[], "2", 100);
        assert_eq!(merge_publish_rules(&[&unrestricted], &stored).admin_only_types, parse_types(&[]));
    }
}
