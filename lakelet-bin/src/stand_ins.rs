//! What takes the place of a plugin whose feature is off.
//!
//! A format's stand-in makes the same claims as the format, and then refuses. Without it, a build
//! that lacks Iceberg would read an Iceberg table as the text table that its record resembles.

use std::sync::Arc;

use async_trait::async_trait;
use lakelet_core::format::{Claim, Table, TableContext, TableDefinition, TableFormat};
use lakelet_core::metastore::TableRecord;
use lakelet_core::plugin::{FormatPlugin, MetastorePlugin};
use lakelet_core::write::Draft;
use lakelet_core::{Error, Result};

pub(crate) const HMS: MetastorePlugin = MetastorePlugin::left_out("hms")
    .with_aliases(&["hive_metastore"])
    .with_uri_scheme("thrift");

pub(crate) const GLUE: MetastorePlugin = MetastorePlugin::left_out("glue").with_uri_scheme("glue");

pub(crate) const LOCAL: MetastorePlugin = MetastorePlugin::left_out("local");

pub(crate) static HIVE: StandIn = StandIn {
    feature: "hive",
    description: "a Hive table",
    claim: |record| {
        let is_foreign = |name: &str| !PLAIN_TABLE_TYPES.contains(&name.to_lowercase().as_str());
        let is_refused = record.parameter_is(SPARK_PROVIDER, "hudi")
            || record.uses_class("org.apache.hudi.")
            || record.uses_class("com.uber.hoodie.")
            || record.parameter_is("transactional", "true")
            || record.parameter("storage_handler").is_some()
            || record.parameter("flink.connector").is_some()
            || record.parameter("table_type").is_some_and(is_foreign);
        Some(if is_refused {
            Claim::Marker(0)
        } else {
            Claim::FileLayout
        })
    },
    defines: |definition| {
        let is_files = |format| HIVE_FORMATS.contains(&format);
        definition.storage_handler.is_none() && definition.format.as_deref().is_none_or(is_files)
    },
};

pub(crate) static ICEBERG: StandIn = StandIn {
    feature: "iceberg",
    description: "an Iceberg table",
    claim: |record| {
        if record.parameter_is("table_type", "iceberg") || record.uses_class(ICEBERG_CLASSES) {
            return Some(Claim::Marker(10));
        }
        record.parameter("metadata_location").map(|_| Claim::Hint)
    },
    defines: |definition| {
        definition.format_is("iceberg")
            || stored_by(definition, ICEBERG_CLASSES)
            || stored_by(definition, "iceberg")
    },
};

pub(crate) static DELTA: StandIn = StandIn {
    feature: "delta",
    description: "a Delta Lake table",
    claim: |record| {
        let is_marked = record.parameter_is(SPARK_PROVIDER, "delta")
            || record.parameter_is("table_type", "delta")
            || record.uses_class(DELTA_CLASSES);
        is_marked.then_some(Claim::Marker(20))
    },
    defines: |definition| definition.format_is("delta") || stored_by(definition, DELTA_CLASSES),
};

pub(crate) static PAIMON: StandIn = StandIn {
    feature: "paimon",
    description: "a Paimon table",
    claim: |record| {
        let is_marked = record.parameter_is("table_type", "paimon")
            || record.uses_class(PAIMON_CLASSES)
            || record.uses_class("org.apache.flink.table.store.");
        is_marked.then_some(Claim::Marker(30))
    },
    defines: |definition| definition.format_is("paimon") || stored_by(definition, PAIMON_CLASSES),
};

const SPARK_PROVIDER: &str = "spark.sql.sources.provider";
const ICEBERG_CLASSES: &str = "org.apache.iceberg.";
const DELTA_CLASSES: &str = "io.delta.hive.";
const PAIMON_CLASSES: &str = "org.apache.paimon.";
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
const HIVE_FORMATS: [&str; 12] = [
    "hive",
    "parquet",
    "parquetfile",
    "text",
    "textfile",
    "csv",
    "json",
    "jsonfile",
    "avro",
    "avrofile",
    "orc",
    "orcfile",
];

fn stored_by(definition: &TableDefinition, prefix: &str) -> bool {
    let handler = definition.storage_handler.as_deref().unwrap_or_default();
    handler.to_lowercase().starts_with(prefix)
}

#[derive(Debug)]
pub(crate) struct StandIn {
    feature: &'static str,
    description: &'static str,
    claim: fn(&TableRecord) -> Option<Claim>,
    defines: fn(&TableDefinition) -> bool,
}

impl StandIn {
    pub(crate) const fn plugin(&'static self) -> FormatPlugin {
        FormatPlugin::left_out(self.feature, self)
    }

    pub(crate) fn refusal(&self) -> Error {
        let (description, feature) = (self.description, self.feature);
        Error::unsupported(format!(
            "it is {description}, and this build has no `{feature}` feature"
        ))
        .with_help(format!("use a build with the `{feature}` feature"))
    }
}

#[async_trait]
impl TableFormat for StandIn {
    fn claim(&self, record: &TableRecord) -> Option<Claim> {
        (self.claim)(record)
    }

    async fn open(&self, _: TableRecord, _: TableContext) -> Result<Arc<dyn Table>> {
        Err(self.refusal())
    }

    fn defines(&self, definition: &TableDefinition) -> bool {
        (self.defines)(definition)
    }

    async fn register(&self, _: TableDefinition, _: TableContext) -> Result<TableRecord> {
        Err(self.refusal())
    }

    async fn create(&self, _: TableDefinition, _: TableContext, _: &Draft) -> Result<TableRecord> {
        Err(self.refusal())
    }
}
