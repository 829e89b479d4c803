//! Finds tables in Paimon's file-system catalog, which is only folders: `<warehouse>/<database>.db/<table>`.
//!
//! Linking this crate registers the catalog type `paimon`. It reads no file. A folder is a table if it has
//! a folder `schema`, and the record is made up from its name.

mod metastore;
mod warehouse;

use lakelet_core::plugin::MetastorePlugin;

lakelet_core::register!(MetastorePlugin::new(
    "paimon",
    &["uri", "writable"],
    metastore::PaimonMetastore::build
));
