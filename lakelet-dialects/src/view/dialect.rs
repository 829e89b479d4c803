//! The engines that write views, and the settings that change what their SQL means.

use std::fmt;

use chrono::{DateTime, NaiveDate, Utc};
use datafusion::arrow::array::timezone::Tz;
use datafusion::execution::SessionState;
use lakelet_core::metastore::TableRecord;
use lakelet_core::{Error, Result};

use super::untranslatable;

/// Where a Spark view keeps the settings that it was created under.
const SPARK_SETTING: &str = "view.sqlConfig.spark.sql.";

/// The starts of the settings that bear on a query's meaning, each with the one value that is
/// followed, or `None` if any will do. The first match counts.
const SPARK_SETTINGS: [(&str, Option<&str>); 19] = [
    ("ansi.enabled", None),
    ("ansi.", Some("false")),
    ("caseSensitive", Some("false")),
    ("decimalOperations.allowPrecisionLoss", Some("true")),
    ("function.", Some("false")),
    ("groupByAliases", Some("true")),
    ("groupByOrdinal", Some("true")),
    ("legacy.allowNonEmptyLocationInCTAS", None),
    ("legacy.avro.", None),
    ("legacy.createHiveTableByDefault", None),
    ("legacy.parquet.", None),
    ("legacy.sizeOfNull", Some("true")),
    // The patterns that are translated mean the same under every policy.
    ("legacy.timeParserPolicy", None),
    ("legacy.ctePrecedencePolicy", Some("corrected")),
    ("legacy.", Some("false")),
    ("orderByOrdinal", Some("true")),
    ("parser.", Some("false")),
    ("preserveCharVarcharTypeInfo", Some("false")),
    ("session.collation.", Some("utf8_binary")),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dialect {
    Hive,
    Spark,
    /// Also Presto and Athena.
    Trino,
}

/// How one view's SQL is to be understood.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rules {
    pub(super) dialect: Dialect,
    /// Whether overflow, division by zero and a failed cast are errors, as in Trino and in Spark's
    /// ANSI mode.
    pub(super) strict: bool,
    /// Whether the view's time zone is UTC, so that an instant and its wall clock time agree.
    pub(super) in_utc: bool,
    pub(super) now: DateTime<Utc>,
    pub(super) today: NaiveDate,
}

impl Rules {
    pub(super) fn new(
        dialect: Dialect,
        record: &TableRecord,
        state: &SessionState,
    ) -> Result<Self> {
        let setting = |key| record.parameter(&format!("{SPARK_SETTING}{key}"));
        check_spark_settings(record)?;
        let strict = match (dialect, setting("ansi.enabled")) {
            (Dialect::Spark, Some(ansi)) => ansi.eq_ignore_ascii_case("true"),
            (Dialect::Spark, None) => spark_version(record) >= Some(4),
            _ => dialect == Dialect::Trino,
        };
        let session_zone = state.config().options().execution.time_zone.as_deref();
        let zone = setting("session.timeZone")
            .or(session_zone)
            .unwrap_or("UTC");
        let in_utc = ["utc", "etc/utc", "gmt", "etc/gmt", "z", "+00:00"]
            .contains(&zone.to_lowercase().as_str());
        let zone: Tz = (if in_utc { "+00:00" } else { zone })
            .parse()
            .map_err(|_| untranslatable(format!("the time zone {zone}")))?;
        let started = state.execution_props().query_execution_start_time;
        let now = started.unwrap_or_else(Utc::now);
        Ok(Self {
            dialect,
            strict,
            in_utc,
            now,
            today: now.with_timezone(&zone).date_naive(),
        })
    }

    pub(super) fn is_trino(self) -> bool {
        self.dialect == Dialect::Trino
    }

    pub(super) fn with_strict(self, strict: bool) -> Self {
        Self { strict, ..self }
    }

    /// What an operation gives for a value that it cannot handle: an error, or NULL.
    pub(super) fn failure<T>(self, message: impl FnOnce() -> String) -> Result<Option<T>> {
        if self.strict {
            return Err(Error::invalid(message()));
        }
        Ok(None)
    }

    /// For the name of a function whose meaning depends on these rules.
    pub(super) fn name(self, function: &str) -> String {
        let mode = if self.strict { "_strict" } else { "" };
        let dialect = self.dialect.to_string().to_lowercase();
        format!("{dialect}{mode}_{function}")
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

fn spark_version(record: &TableRecord) -> Option<u32> {
    let version = record.parameter("spark.sql.create.version")?;
    version.split('.').next()?.parse().ok()
}

fn check_spark_settings(record: &TableRecord) -> Result<()> {
    for (key, value) in &record.parameters {
        if let Some(key) = key.strip_prefix(SPARK_SETTING)
            && let Some((_, Some(followed))) =
                (SPARK_SETTINGS.iter()).find(|(start, _)| key.starts_with(start))
            && !value.eq_ignore_ascii_case(followed)
        {
            return Err(untranslatable(format!(
                "the setting spark.sql.{key}={value}"
            )));
        }
    }
    Ok(())
}
