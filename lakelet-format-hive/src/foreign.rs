//! Records that must not be read as a folder of files.

use lakelet_core::Error;
use lakelet_core::metastore::TableRecord;

use crate::spark;

/// Values of `table_type` on tables that are plain files. Paimon's catalog writes the file formats.
const PLAIN_TABLE_TYPES: [&str; 8] = [
    "hive",
    "external_table",
    "managed_table",
    "parquet",
    "orc",
    "csv",
    "json",
    "text",
];

/// Why a record is not a plain Hive table, if it bears a marker that says so.
pub(crate) fn refusal(record: &TableRecord) -> Option<Error> {
    let is_hudi = record.parameter_is(spark::PROVIDER, "hudi")
        || record.uses_class("org.apache.hudi.")
        || record.uses_class("com.uber.hoodie.");
    let foreign_type = record
        .parameter("table_type")
        .filter(|name| !PLAIN_TABLE_TYPES.contains(&name.to_lowercase().as_str()));
    let what = if is_hudi {
        "it is a Hudi table".to_owned()
    } else if record.parameter_is("transactional", "true") {
        "it is a Hive ACID table (transactional=true)".to_owned()
    } else if let Some(handler) = record.parameter("storage_handler") {
        format!("it uses the storage handler {handler}")
    } else if let Some(table_type) = foreign_type {
        format!("it has table_type={table_type}")
    } else {
        let connector = record.parameter("flink.connector")?;
        format!("it defines the Flink connector `{connector}`")
    };
    let error = Error::unsupported(format!("{what}, which is not supported"));
    Some(error.with_help("read it with the engine that wrote it"))
}
