//! The example programs are in `src/bin`. This library only makes the documentation's Rust code run as tests.

#[cfg(doctest)]
mod pages {
    #[doc = include_str!("../../README.md")]
    mod readme {}
    #[doc = include_str!("../../docs/admin-pages.md")]
    mod admin_pages {}
    #[doc = include_str!("../../docs/embedding.md")]
    mod embedding {}
    #[doc = include_str!("../../docs/postgres.md")]
    mod postgres {}
    #[doc = include_str!("../../docs/writing-a-store.md")]
    mod writing_a_store {}
}
