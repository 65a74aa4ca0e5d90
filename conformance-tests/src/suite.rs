//! The macro that generates a test for each case, and the function that runs a case.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;

use crate::fixture::Fixture;
use crate::harness::Harness;

const CASE_TIMEOUT: Duration = Duration::from_mins(2);

/// Generates one `#[test]` for each case, run on the given [`Harness`].
///
/// Two groups are optional, and are named in the call:
/// - `durable`, for a store whose contents persist after it is closed;
/// - `shared`, for a store that several engines can use concurrently.
///
/// Usage: `suite!(MyHarness)` or `suite!(MyHarness, also [durable, shared])`.
#[macro_export]
macro_rules! suite {
    ($harness:ty $(, also [$($group:ident),*])?) => {
        $crate::group!(required, $harness);
        $($($crate::group!($group, $harness);)*)?
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! topic {
    ($harness:ty, $topic:ident: $($case:ident)*) => {
        mod $topic {
            use super::*;
            $(#[test]
            fn $case() {
                $crate::run_case::<$harness, _>(stringify!($case), $crate::cases::$topic::$case);
            })*
        }
    };
}

// Defines `group!`. build.rs generates it from the files in `cases/`.
include!(concat!(env!("OUT_DIR"), "/group.rs"));

/// Runs `case` on a new store. If the case fails or times out, panics with a message that contains `name`.
pub fn run_case<H: Harness, F: Future<Output = ()>>(name: &str, case: impl FnOnce(Fixture) -> F) {
    build_runtime().block_on(async {
        let fixture = Fixture::new::<H>().await;
        match tokio::time::timeout(CASE_TIMEOUT, AssertUnwindSafe(case(fixture.clone())).catch_unwind()).await {
            Ok(Ok(())) => {}
            Ok(Err(_)) => panic!("the store failed the conformance case {name}"),
            Err(_) => panic!("the conformance case {name} timed out after {CASE_TIMEOUT:?}"),
        }
    });
}

pub(crate) fn build_runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap()
}
