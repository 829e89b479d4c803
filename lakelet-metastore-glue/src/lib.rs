//! Finds tables in the AWS Glue Data Catalog.
//!
//! Linking this crate registers the catalog type `glue`. Start at `options` for the settings and
//! `metastore` for the calls. Below them, `connection` finds the region and the credentials,
//! `client` retries, and `failure` says what went wrong.
//!
//! This crate reports where a table lives and which properties it has. It opens no data files, and
//! its credentials serve Glue alone.
//!
//! The first lookup loads the AWS configuration, so a catalog that is down, or has no credentials,
//! affects only the statements that name it.

mod client;
mod connection;
mod expression;
mod failure;
mod lake_formation;
mod metastore;
mod options;
mod partitions;
mod records;
mod tables;
mod updates;

use lakelet_core::plugin::MetastorePlugin;

use self::metastore::GlueMetastore;

lakelet_core::register!(
    MetastorePlugin::new("glue", options::KEYS, GlueMetastore::build).with_uri_scheme("glue")
);
