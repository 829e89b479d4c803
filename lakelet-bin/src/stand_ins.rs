//! What takes the place of a plugin whose feature is off.
//!
//! A format's stand-in claims the records with that format's markers, and then refuses. Without it, a build
//! that lacks Iceberg would read an Iceberg table as the text table that its record resembles.

use std::sync::Arc;

use async_trait::async_trait;
use lakelet_core::format::{Claim, Table, TableContext, TableDefinition, TableFormat};
use lakelet_core::metastore::TableRecord;
use lakelet_core::plugin::{FormatPlugin, MetastorePlugin};
use lakelet_core::write::StagedFiles;
use lakelet_core::{Error, Result};

use self::Marker::{Any, Class, Has, Is, IsNot};

pub(crate) const HMS: MetastorePlugin = MetastorePlugin::left_out("hms")
    .with_aliases(&["hive_metastore", "hive"])
    .with_uri_scheme("thrift");

pub(crate) const GLUE: MetastorePlugin = MetastorePlugin::left_out("glue").with_uri_scheme("glue");

pub(crate) const REST: MetastorePlugin = MetastorePlugin::left_out("iceberg_rest")
    .with_aliases(&["rest"])
    .of_feature("rest");
pub(crate) const PAIMON_CATALOG: MetastorePlugin = MetastorePlugin::left_out("paimon");
pub(crate) const LOCAL: MetastorePlugin = MetastorePlugin::left_out("local");

pub(crate) static HIVE: StandIn = StandIn {
    feature: "hive",
    description: "a Hive table",
    markers: &[
        (Claim::FileLayout, &[Any]),
        // These are refused, and must not go to a format that has only a hint.
        (
            Claim::Marker(0),
            &[
                Is(PROVIDER, "hudi"),
                Class("org.apache.hudi."),
                Class("com.uber.hoodie."),
                Is("transactional", "true"),
                Has("storage_handler"),
                Has("flink.connector"),
                IsNot(
                    TYPE,
                    "hive external_table managed_table parquet orc csv json text",
                ),
            ],
        ),
    ],
    formats: "hive parquet parquetfile text textfile csv json jsonfile avro avrofile orc orcfile",
    handlers: &[],
};

pub(crate) static ICEBERG: StandIn = StandIn {
    feature: "iceberg",
    description: "an Iceberg table",
    markers: &[
        (Claim::Hint, &[Has("metadata_location")]),
        (
            Claim::Marker(10),
            &[Is(TYPE, "iceberg"), Class("org.apache.iceberg.")],
        ),
    ],
    formats: "iceberg",
    handlers: &["iceberg", "org.apache.iceberg."],
};

pub(crate) static DELTA: StandIn = StandIn {
    feature: "delta",
    description: "a Delta Lake table",
    markers: &[(
        Claim::Marker(20),
        &[
            Is(TYPE, "delta"),
            Is(PROVIDER, "delta"),
            Class("io.delta.hive."),
        ],
    )],
    formats: "delta",
    handlers: &["io.delta.hive."],
};

pub(crate) static PAIMON: StandIn = StandIn {
    feature: "paimon",
    description: "a Paimon table",
    markers: &[(
        Claim::Marker(30),
        &[
            Is(TYPE, "paimon"),
            Class("org.apache.paimon."),
            Class("org.apache.flink.table.store."),
        ],
    )],
    formats: "paimon",
    handlers: &["org.apache.paimon."],
};

const PROVIDER: &str = "spark.sql.sources.provider";
const TYPE: &str = "table_type";

/// Something that a record may bear.
#[derive(Debug)]
enum Marker {
    Any,
    Has(&'static str),
    Is(&'static str, &'static str),
    /// A parameter whose value is none of these words.
    IsNot(&'static str, &'static str),
    /// The start of a Java class's name.
    Class(&'static str),
}

impl Marker {
    fn is_on(&self, record: &TableRecord) -> bool {
        match *self {
            Any => true,
            Has(key) => record.parameter(key).is_some(),
            Is(key, value) => record.parameter_is(key, value),
            IsNot(key, words) => {
                (record.parameter(key)).is_some_and(|value| !is_among(words, value))
            }
            Class(prefix) => record.uses_class(prefix),
        }
    }
}

fn is_among(words: &str, value: &str) -> bool {
    words
        .split(' ')
        .any(|word| word.eq_ignore_ascii_case(value))
}

#[derive(Debug)]
pub(crate) struct StandIn {
    feature: &'static str,
    description: &'static str,
    /// Any one of the markers gives the claim.
    markers: &'static [(Claim, &'static [Marker])],
    /// The words of `STORED AS` and `format` that ask for it.
    formats: &'static str,
    /// The starts of those of `STORED BY`.
    handlers: &'static [&'static str],
}

impl StandIn {
    pub(crate) const fn plugin(&'static self) -> FormatPlugin {
        FormatPlugin::left_out(self.feature, self)
    }

    pub(crate) fn refusal(&self) -> Error {
        let Self {
            description,
            feature,
            ..
        } = self;
        let problem = format!("it is {description}, and this build has no `{feature}` feature");
        Error::unsupported(problem).with_help(format!("use a build with the `{feature}` feature"))
    }
}

#[async_trait]
impl TableFormat for StandIn {
    fn claim(&self, record: &TableRecord) -> Option<Claim> {
        let is_met =
            |(_, markers): &&(Claim, &[Marker])| markers.iter().any(|marker| marker.is_on(record));
        let met = self.markers.iter().filter(is_met);
        met.map(|(claim, _)| *claim).max()
    }

    async fn open(&self, _: TableRecord, _: TableContext) -> Result<Arc<dyn Table>> {
        Err(self.refusal())
    }

    fn defines(&self, definition: &TableDefinition) -> bool {
        let is_named = is_among(self.formats, definition.format.as_deref().unwrap_or("hive"));
        match definition.storage_handler.as_deref().map(str::to_lowercase) {
            // A format that has no handlers takes no table with one.
            Some(_) if self.handlers.is_empty() => false,
            Some(handler) => {
                is_named || self.handlers.iter().any(|start| handler.starts_with(start))
            }
            None => is_named,
        }
    }

    async fn register(&self, _: TableDefinition, _: TableContext) -> Result<TableRecord> {
        Err(self.refusal())
    }

    async fn create(
        &self,
        _: TableDefinition,
        _: TableContext,
        _: &StagedFiles,
    ) -> Result<TableRecord> {
        Err(self.refusal())
    }
}
