//! The embedded metastore of Lakelet: a SQLite file and a warehouse, in one folder.
//!
//! Linking this crate registers the catalog type `local`, and gives every session a catalog of that
//! name. The folder is the user's data folder, unless the option `uri` names another:
//!
//! ```text
//! catalog.sqlite    the records (`file` opens it, `stored` is their form)
//! locks/            one empty file for each table that was ever locked (`lock`)
//! warehouse/        the data of managed tables
//! ```
//!
//! Nothing is created before the first write. Any number of processes may share the folder.

mod file;
mod lock;
mod metastore;
mod queries;
mod stored;
#[cfg(test)]
mod tests;

use lakelet_core::plugin::MetastorePlugin;

use self::metastore::LocalMetastore;

lakelet_core::register!(
    MetastorePlugin::new("local", &["uri"], LocalMetastore::build).always_attached()
);
