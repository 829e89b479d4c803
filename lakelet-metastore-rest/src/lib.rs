//! Finds and changes tables in an Iceberg REST catalog.
//!
//! Linking this crate registers the catalog type `iceberg_rest`. Start at `options` for the settings and
//! `metastore` for the calls. `names` finds what a name in lower case stands for, `records` reads the
//! answers, and `vending` the keys that come with them. Below them, `client` addresses and retries a call,
//! `login` signs it, and `answer` says what went wrong.
//!
//! The requests that create and change a table are the Iceberg format's, and pass through unread.
//!
//! The `iceberg-catalog-rest` crate is not used: it cannot send another's commits, and has neither
//! signatures nor the renewal of tokens and keys.

mod answer;
mod client;
mod login;
mod metastore;
mod names;
mod options;
mod records;
mod vending;
mod views;

use lakelet_core::plugin::MetastorePlugin;

lakelet_core::register!(
    MetastorePlugin::new(
        "iceberg_rest",
        options::KEYS,
        metastore::RestMetastore::build
    )
    .with_aliases(&["rest"])
);
