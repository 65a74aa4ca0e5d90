//! API keys. Only the SHA-256 digests of their tokens are stored, and those are compared in constant time.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use hookwright::{OrgId, Role};
use hookwright_api::{Caller, Scope};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::source::Environment;

const MIN_TOKEN_BYTES: usize = 16;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct KeyEntry {
    token: Option<String>,
    token_sha256: Option<String>,
    token_env: Option<String>,
    name: Option<String>,
    org_id: Option<OrgId>,
    #[serde(default)]
    role: Role,
    scopes: Vec<Scope>,
}

#[derive(Default)]
pub(crate) struct ApiKeys(HashMap<TokenDigest, Caller>);

#[derive(Eq, Hash)]
#[allow(clippy::derived_hash_with_manual_eq, reason = "`eq` is the derived comparison, in constant time")]
struct TokenDigest([u8; 32]);

impl ApiKeys {
    pub(super) fn add_entry(&mut self, entry: KeyEntry, environment: &Environment) -> Result<()> {
        let digest = match (entry.token, entry.token_sha256, entry.token_env) {
            (Some(token), None, None) => TokenDigest::validate_and_hash(&token)?,
            (None, Some(hex), None) => {
                TokenDigest(hex::FromHex::from_hex(hex).context("token_sha256 must be 64 hex digits")?)
            }
            (None, None, Some(name)) => {
                let token = environment.get(&name).with_context(|| format!("{name} is not set"))?;
                TokenDigest::validate_and_hash(token.trim())?
            }
            _ => bail!("needs exactly one of token, token_sha256 and token_env"),
        };
        let caller = match entry.org_id {
            Some(org) => Caller::for_org(org, entry.role, entry.scopes),
            None => Caller::operator(entry.role, entry.scopes),
        };
        let actor = entry.name.unwrap_or_else(|| format!("key {}", hex::encode(&digest.0[..4])));
        ensure!(self.0.insert(digest, caller.actor(&actor)).is_none(), "has the same token as an earlier key");
        Ok(())
    }

    pub(crate) fn add_token(&mut self, token: &str, caller: Caller) -> Result<()> {
        self.0.insert(TokenDigest::validate_and_hash(token)?, caller);
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the caller whose key matches the bearer token in `headers`.
    pub(crate) fn authenticate(&self, headers: &HeaderMap) -> Option<Caller> {
        let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        let caller = self.0.get(&TokenDigest::hash_token(token.trim_start()));
        caller.filter(|_| scheme.eq_ignore_ascii_case("bearer")).cloned()
    }
}

impl TokenDigest {
    fn hash_token(token: &str) -> Self {
        Self(Sha256::digest(token).into())
    }

    fn validate_and_hash(token: &str) -> Result<Self> {
        let is_valid = token.len() >= MIN_TOKEN_BYTES && token.bytes().all(|byte| byte.is_ascii_graphic());
        ensure!(is_valid, "the token must be at least {MIN_TOKEN_BYTES} ASCII characters, without spaces");
        Ok(Self::hash_token(token))
    }
}

impl PartialEq for TokenDigest {
    fn eq(&self, other: &Self) -> bool {
        self.0.ct_eq(&other.0).into()
    }
}
