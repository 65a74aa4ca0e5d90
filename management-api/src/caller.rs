//! The identity and permissions of an authenticated caller.

use std::sync::Arc;

use hookwright::{OrgId, Role};
use serde::{Deserialize, Serialize};

/// A permission of a caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Scope {
    /// `webhooks:manage`: manage endpoints and deliveries, and read the feed. Also requires the admin role.
    #[serde(rename = "webhooks:manage")]
    ManageWebhooks,
    /// `events:publish`: publish events.
    #[serde(rename = "events:publish")]
    PublishEvents,
    /// `engine:operate`: call the operator routes, which affect all organisations.
    #[serde(rename = "engine:operate")]
    OperateEngine,
}

/// The sender of a request, as returned by the host's authentication hook.
#[derive(Clone, Debug)]
pub struct Caller {
    pub(crate) org: Option<OrgId>,
    pub(crate) role: Role,
    pub(crate) scopes: Arc<[Scope]>,
    pub(crate) actor: Option<Arc<str>>,
}

impl Caller {
    /// Creates a caller that can act only for `org`.
    pub fn for_org(org: impl Into<OrgId>, role: Role, scopes: impl IntoIterator<Item = Scope>) -> Self {
        Self { org: Some(org.into()), ..Self::operator(role, scopes) }
    }

    /// Creates a caller that can act for any organisation, which it selects with the `X-Org-Id` header.
    pub fn operator(role: Role, scopes: impl IntoIterator<Item = Scope>) -> Self {
        Self { org: None, role, scopes: scopes.into_iter().collect(), actor: None }
    }

    /// Sets the user or key name that the audit trail records.
    #[must_use]
    pub fn actor(self, actor: &str) -> Self {
        Self { actor: Some(actor.into()), ..self }
    }
}
