//! The path segment that binds a page to one organisation.
//!
//! All tabs of a browser share its cookies, so cookies alone can't say which organisation a tab shows. Every page is
//! therefore under `/portal/context/{id}`, and its links, forms and refresh requests stay under that prefix. The id
//! grants nothing: it selects a credential, and a request whose credential is for another organisation is rejected.

use axum::extract::OriginalUri;
use axum::http::request::Parts;
use hookwright::OrgId;
use sha2::{Digest, Sha256};

pub(super) const ROOT: &str = "/portal";
pub(super) const CONTEXT_PREFIX: &str = "/context/";

/// A digest of the organisation's id. For a link, a hyphen and a digest of its access and actor follow.
#[derive(PartialEq, Eq)]
pub(super) struct ContextId(String);

impl ContextId {
    pub(super) fn from_org(org: &OrgId) -> Self {
        Self(compute_digest(org.as_ref()))
    }

    /// Links with equal grants share an id, so that a host that creates a link on each page load adds only one cookie.
    pub(super) fn from_link(org: &OrgId, can_write: bool, actor: &str) -> Self {
        Self(format!("{}-{}", Self::from_org(org).0, compute_digest(&format!("{can_write} {actor}"))))
    }

    pub(super) fn belongs_to(&self, org: &OrgId) -> bool {
        self.0.split('-').next() == Some(&Self::from_org(org).0)
    }

    /// Returns the path of the context's first page. `root` is [`PortalPath::root`].
    pub(super) fn build_path(&self, root: &str) -> String {
        format!("{root}{CONTEXT_PREFIX}{}", self.0)
    }
}

/// The parts of a page request's path.
#[derive(Default)]
pub(super) struct PortalPath {
    /// The host's prefix and `/portal`.
    pub(super) root: String,
    pub(super) context_id: Option<ContextId>,
    /// `root` and the context segment, if there is one.
    pub(super) base: String,
    /// The part after `base`.
    pub(super) page: String,
}

impl PortalPath {
    pub(super) fn parse(request: &Parts) -> Self {
        let full_path = request.extensions.get::<OriginalUri>().map_or("", |uri| uri.path());
        let root = format!("{}{ROOT}", full_path.strip_suffix(request.uri.path()).unwrap_or_default());
        let path = request.uri.path().strip_prefix(ROOT).unwrap_or_default();
        let Some(path) = path.strip_prefix(CONTEXT_PREFIX) else {
            return Self { base: root.clone(), root, context_id: None, page: path.into() };
        };
        let (id, page) = path.split_at(path.find('/').unwrap_or(path.len()));
        let context_id = ContextId(id.into());
        Self { base: context_id.build_path(&root), root, context_id: Some(context_id), page: page.into() }
    }
}

/// Unlike an organisation's id, the result is always a valid path segment and cookie path.
fn compute_digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..12])
}
