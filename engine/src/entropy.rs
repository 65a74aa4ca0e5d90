//! Randomness for ids, secrets, nonces and jitter, injected so that tests can be deterministic.

use parking_lot::Mutex;
use rand::Rng;
use rand::rngs::StdRng;

/// The thread-local cryptographic random number generator, or a seeded generator in tests.
#[derive(Default)]
pub(crate) struct Entropy(Option<Mutex<StdRng>>);

impl Entropy {
    #[cfg(any(test, feature = "test-kit"))]
    pub(crate) fn from_seed(seed: u64) -> Self {
        Self(Some(Mutex::new(rand::SeedableRng::seed_from_u64(seed))))
    }

    pub(crate) fn with_rng<T>(&self, generate: impl FnOnce(&mut dyn Rng) -> T) -> T {
        match &self.0 {
            Some(seeded) => generate(&mut *seeded.lock()),
            None => generate(&mut rand::rng()),
        }
    }

    pub(crate) fn generate_bytes<const N: usize>(&self) -> [u8; N] {
        let mut bytes = [0; N];
        self.with_rng(|rng| rng.fill_bytes(&mut bytes));
        bytes
    }
}
