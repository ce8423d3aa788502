//! Compiles the Rust blocks of the manual as doctests. Give each page a line.
//!
//! A block may use whatever `tests/Cargo.toml` lists. Mark one that needs a server `rust,no_run`, and give every
//! other kind of block its language. To run one page: `cargo test --workspace --doc pages::postgres`.

macro_rules! pages {
    ($($name:ident $path:literal)*) => {
        $(#[doc = include_str!(concat!("../../", $path))] mod $name {})*
    };
}

pages! {
    architecture "docs/architecture.md"
    contract "docs/contract.md"
    client "docs/client.md"
    data "docs/data.md"
    getting_started "docs/getting-started.md"
    messages "docs/messages.md"
    other_languages "docs/other-languages.md"
    operations "docs/operations.md"
    postgres "docs/postgres.md"
    readme "README.md"
    rollout "docs/rollout.md"
    reconciliation "docs/reconciliation.md"
    steps "docs/steps.md"
    stores "docs/stores.md"
}
