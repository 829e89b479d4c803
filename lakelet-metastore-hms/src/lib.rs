//! Finds tables in a Hive Metastore, over Thrift.
//!
//! Linking this crate registers the catalog type `hms`. Start at `options` for the settings and
//! `metastore` for the calls. Below them, `client` picks a server and retries, and `thrift` talks to it,
//! after a login by `kerberos` where that is set.
//!
//! This crate reports where a table lives and which properties it has. It opens no data files, and
//! never asks the server to delete any.
//!
//! The first lookup opens the connection, so an unreachable server affects only the statements that
//! name its catalog.

mod address;
mod client;
mod hive_site;
mod kerberos;
mod lock;
mod metastore;
mod options;
mod records;
mod thrift;
mod updates;

use lakelet_core::plugin::MetastorePlugin;

use self::metastore::HmsMetastore;

lakelet_core::register!(
    MetastorePlugin::new("hms", options::KEYS, HmsMetastore::build)
        .with_aliases(&["hive_metastore", "hive"])
        .with_uri_scheme("thrift")
);
