//! What Spark adds to a record.
//!
//! For a table made with `USING`, the columns, SerDe and location in the record may be decoys, and the
//! truth is in its parameters. For any table, they keep the case of column names, which Hive drops.

use lakelet_core::metastore::{TableRecord, spark_schema_json};
use lakelet_core::{Error, Result};

use crate::file_format::FileFormat;

pub(crate) const PROVIDER: &str = "spark.sql.sources.provider";

/// The data source of a table made with `USING`.
pub(crate) fn provider(record: &TableRecord) -> Option<&str> {
    record
        .parameter(PROVIDER)
        .filter(|provider| !provider.eq_ignore_ascii_case("hive"))
}

/// The format of the files of a table made with `USING`.
pub(crate) fn file_format(record: &TableRecord) -> Result<Option<FileFormat>> {
    let Some(provider) = provider(record) else {
        return Ok(None);
    };
    let chooses_files = ["pathGlobFilter", "modifiedBefore", "modifiedAfter"]
        .into_iter()
        .find(|option| record.storage.serde_parameter(option).is_some());
    if let Some(option) = chooses_files {
        return Err(Error::unsupported(format!(
            "Spark's option {option} is not supported"
        )));
    }
    // A source may also go by the name of its package or its class.
    let name = provider.to_lowercase();
    let packages = [
        "org.apache.spark.sql.execution.datasources.",
        "org.apache.spark.sql.",
        "com.databricks.spark.",
    ];
    let within = |package: &&str| name.strip_prefix(package)?.split('.').next();
    let short_name = packages.iter().find_map(within).unwrap_or(&name);
    let refusal =
        || format!("it is a Spark table made with USING {provider}, which is not supported");
    let format = FileFormat::named(short_name).ok_or_else(|| Error::unsupported(refusal()))?;
    Ok(Some(format))
}

/// Whether any column or field is a TIMESTAMP_NTZ.
pub(crate) fn has_zoneless_timestamps(record: &TableRecord) -> bool {
    spark_schema_json(record).is_ok_and(|json| json.contains("\"timestamp_ntz\""))
}

/// Whether the metastore has a data source table's partitions. If not, its folders do.
pub(crate) fn registers_partitions(record: &TableRecord) -> bool {
    record.parameter_is("spark.sql.partitionProvider", "catalog")
}
