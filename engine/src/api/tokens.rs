//! Stateless sealed tokens, for the admin pages' links and forms.

use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Engine;
use crate::clock::Micros;
use crate::encoding::Encoding;
use crate::error::Result;

impl Engine {
    /// Seals `value` in a URL-safe token that is valid for `purpose` until `lifetime` has elapsed. Any node can open it.
    #[doc(hidden)]
    pub fn seal_token(&self, purpose: &str, value: &impl Serialize, lifetime: Duration) -> Result<String> {
        let plaintext = Encoding::TOKEN.encode_json(&(self.0.events.get_time() + lifetime, value))?;
        Ok(BASE64_URL_SAFE_NO_PAD.encode(self.0.sealer.seal_bytes(&build_token_aad(purpose), &plaintext)?))
    }

    /// Returns the value in `token`, or `None` if the token is forged, expired or for another purpose.
    #[doc(hidden)]
    pub fn open_token<T: DeserializeOwned>(&self, purpose: &str, token: &str) -> Option<T> {
        let sealed = BASE64_URL_SAFE_NO_PAD.decode(token).ok()?;
        let plaintext = self.0.sealer.key.open(&build_token_aad(purpose), &sealed).ok()?;
        let (expires_at, value): (Micros, T) = Encoding::TOKEN.decode_json(&plaintext).ok()?;
        (self.0.events.get_time() < expires_at).then_some(value)
    }
}

/// The additional authenticated data (AAD) of a token. It can't equal that of an endpoint, which is shorter, or that of
/// a receipt, since no organisation id ends in a NUL byte.
fn build_token_aad(purpose: &str) -> Vec<u8> {
    format!("a token for the purpose {purpose}\0").into()
}
