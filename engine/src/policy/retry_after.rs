//! Parses the `Retry-After` header.

use std::time::Duration;

use httpdate::parse_http_date;
use jiff::Timestamp;

/// Returns the delay that `header` requests, or `None` if it is malformed. A date in the past gives a zero delay.
///
/// A date is relative to the earlier of `now` and `date`, the `Date` header, so clock skew can't shorten the delay.
pub(crate) fn parse_retry_after(header: &[u8], date: Option<&[u8]>, now: Timestamp) -> Option<Duration> {
    let text = str::from_utf8(header).ok()?.trim();
    if text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        let seconds: f64 = text.parse().ok()?;
        return Some(Duration::try_from_secs_f64(seconds.ceil()).unwrap_or(Duration::MAX));
    }
    let sent_at = date.and_then(|date| parse_http_date(str::from_utf8(date).ok()?).ok());
    let base_time = sent_at.into_iter().chain(now.try_into().ok()).min()?;
    Some(parse_http_date(text).ok()?.duration_since(base_time).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_seconds(header: &str) -> Option<u64> {
        let now = "1994-11-06T08:49:07Z".parse().unwrap();
        parse_retry_after(header.as_bytes(), None, now).map(|delay| delay.as_secs())
    }

    #[test]
    fn seconds_round_up_and_saturate() {
        assert_eq!(parse_seconds("120"), Some(120));
        assert_eq!(parse_seconds(" 1.01 "), Some(2));
        assert_eq!(parse_seconds(&"9".repeat(400)), Some(u64::MAX));
    }

    #[test]
    fn all_three_http_date_formats_are_parsed() {
        for date in ["Sun, 06 Nov 1994 08:49:37 GMT", "Sunday, 06-Nov-94 08:49:37 GMT", "Sun Nov  6 08:49:37 1994"] {
            assert_eq!(parse_seconds(date), Some(30), "{date}");
        }
        assert_eq!(parse_seconds("Sat, 05 Nov 1994 08:49:37 GMT"), Some(0));
    }

    #[test]
    fn clock_skew_does_not_shorten_the_delay() {
        let (retry_at, response_date) = (b"Sun, 06 Nov 1994 08:49:37 GMT", b"Sun, 06 Nov 1994 08:49:07 GMT");
        for (now, expected) in [("1994-11-06T09:00:00Z", 30), ("1994-11-06T08:49:00Z", 37)] {
            let delay = parse_retry_after(retry_at, Some(response_date), now.parse().unwrap());
            assert_eq!(delay, Some(Duration::from_secs(expected)));
        }
    }

    #[test]
    fn a_malformed_value_is_ignored() {
        for invalid in ["", "-5", "1e3", "inf", "NaN", "1.2.3", ".", "soon", "5s", "æ"] {
            assert_eq!(parse_seconds(invalid), None, "{invalid}");
        }
    }
}
