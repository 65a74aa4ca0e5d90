//! Removes an endpoint's secrets from a response body before the body is stored.
//!
//! A receiver may echo a secret in full, in part, escaped, or truncated at the end of the stored body. Therefore every
//! sequence of [`MATCH_BYTES`] bytes that occurs in a secret is removed.

use memchr::memmem;

const MATCH_BYTES: usize = 8;
const PLACEHOLDER: &[u8] = b"[redacted]";

#[derive(Default)]
pub(crate) struct Redactor {
    /// Every substring of [`MATCH_BYTES`] bytes of each secret, sorted.
    substrings: Vec<u64>,
    /// Secrets shorter than [`MATCH_BYTES`]. They match only whole words, or the secret `1` would redact every `1`.
    short_secrets: Vec<Vec<u8>>,
}

impl Redactor {
    /// The last word of each secret, such as the token in `Bearer abc`, is also treated as a secret.
    pub(crate) fn new<'a>(secrets: impl Iterator<Item = &'a str>) -> Self {
        let mut redactor = Self::default();
        for secret in secrets {
            redactor.substrings.extend(list_substrings(secret.as_bytes()));
            let last_word = secret.split_whitespace().next_back().filter(|word| word.len() < MATCH_BYTES);
            redactor.short_secrets.extend(last_word.map(Into::into));
        }
        redactor.substrings.sort_unstable();
        redactor
    }

    pub(crate) fn redact(&self, body: Vec<u8>) -> Vec<u8> {
        let long_matches = list_substrings(&body)
            .enumerate()
            .filter(|(_, substring)| self.substrings.binary_search(substring).is_ok())
            .map(|(start, _)| start..start + MATCH_BYTES);
        let is_boundary =
            |index: Option<usize>| !index.and_then(|index| body.get(index)).is_some_and(u8::is_ascii_alphanumeric);
        let short_matches = (self.short_secrets.iter())
            .flat_map(|secret| memmem::find_iter(&body, secret).map(|start| start..start + secret.len()))
            .filter(|range| is_boundary(range.start.checked_sub(1)) && is_boundary(Some(range.end)));
        let mut matches: Vec<_> = long_matches.chain(short_matches).collect();
        if matches.is_empty() {
            return body;
        }

        matches.sort_unstable_by_key(|range| range.start);
        let (mut redacted, mut copied_until) = (Vec::new(), 0);
        for range in matches {
            if range.start > copied_until || copied_until == 0 {
                redacted.extend_from_slice(&body[copied_until..range.start]);
                redacted.extend_from_slice(PLACEHOLDER);
            }
            copied_until = copied_until.max(range.end);
        }
        redacted.extend_from_slice(&body[copied_until..]);
        redacted
    }
}

fn list_substrings(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.array_windows::<MATCH_BYTES>().map(|substring| u64::from_ne_bytes(*substring))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_complete_partial_escaped_or_truncated_secret_is_redacted() {
        let redactor = Redactor::new(["Bearer 5f1c9a7e/42b07d3e5c", "Token abc", "42"].into_iter());
        for (body, expected) in [
            ("Bearer 5f1c9a7e/42b07d3e5c", "[redacted]"),
            ("bad token 5f1c9a7e/42b07d3e5c.", "bad token[redacted]."),
            (r#"{"key":"5f1c9a7e\/42b07d3e5c"}"#, r#"{"key":"[redacted]\[redacted]"}"#),
            ("key=5f1c9a7e%2F42b07d3e5c", "key=[redacted]%2F[redacted]"),
            ("key=5f1c9a7e/4", "key=[redacted]"),
            ("abc, 42 and 42", "[redacted], [redacted] and [redacted]"),
            ("abcd 142 421 and other text", "abcd 142 421 and other text"),
            ("", ""),
        ] {
            assert_eq!(String::from_utf8(redactor.redact(body.into())).unwrap(), expected);
        }
    }
}
