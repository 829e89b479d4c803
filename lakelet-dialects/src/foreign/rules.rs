//! The other engines, and the settings that change what their SQL means.

use std::fmt;

use chrono::{DateTime, NaiveDate, Utc};
use datafusion::arrow::array::timezone::Tz;
use datafusion::execution::SessionState;
use lakelet_core::metastore::TableRecord;
use lakelet_core::{Error, Result};

use super::untranslatable;

/// Where a Spark view keeps the settings that it was created under.
pub(crate) const SPARK_SETTING: &str = "view.sqlConfig.spark.sql.";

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

/// Another engine's SQL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// As of Hive 2.3 to 3.1.
    Hive,
    /// As of Spark 4.
    Spark,
    /// Also Presto and Athena.
    Trino,
}

impl Dialect {
    /// In any letter case.
    pub fn named(name: &str) -> Option<Self> {
        match name.to_lowercase().as_str() {
            "hive" => Some(Self::Hive),
            "spark" => Some(Self::Spark),
            "trino" | "presto" | "athena" => Some(Self::Trino),
            _ => None,
        }
    }

    /// In lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Hive => "hive",
            Self::Spark => "spark",
            Self::Trino => "trino",
        }
    }
}

/// How the SQL of one statement or view is to be understood.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rules {
    pub(super) dialect: Dialect,
    /// Whether overflow, division by zero and a failed cast are errors, as in Trino and in Spark's
    /// ANSI mode.
    pub(super) strict: bool,
    /// Whether it is known to be Spark 4, where that differs from Spark 3 under any setting.
    pub(super) is_spark_4: bool,
    /// Whether the time zone is UTC, so that an instant and its wall clock time agree.
    pub(super) in_utc: bool,
    /// Whether the query is in Lakelet's own dialect, which only borrows a function.
    pub(super) is_lent: bool,
    pub(super) now: DateTime<Utc>,
    pub(super) today: NaiveDate,
}

impl Rules {
    pub(crate) fn of_session(dialect: Dialect, state: &SessionState) -> Self {
        let zone = state.config().options().execution.time_zone.as_deref();
        let started = state.execution_props().query_execution_start_time;
        let now = started.unwrap_or_else(Utc::now);
        let rules = Self {
            dialect,
            strict: dialect != Dialect::Hive,
            is_spark_4: dialect == Dialect::Spark,
            in_utc: true,
            is_lent: false,
            now,
            today: now.date_naive(),
        };
        zone.and_then(|zone| rules.in_zone(zone)).unwrap_or(rules)
    }

    /// A view of Spark keeps the settings that it was created under.
    pub(crate) fn of_view(
        dialect: Dialect,
        record: &TableRecord,
        state: &SessionState,
    ) -> Result<Self> {
        let setting = |key| record.parameter(&format!("{SPARK_SETTING}{key}"));
        check_spark_settings(record)?;
        let mut rules = Self::of_session(dialect, state);
        if dialect == Dialect::Spark {
            rules.is_spark_4 = spark_version(record) >= Some(4);
            rules.strict = setting("ansi.enabled")
                .map_or(rules.is_spark_4, |ansi| ansi.eq_ignore_ascii_case("true"));
        }
        match setting("session.timeZone") {
            Some(zone) => rules
                .in_zone(zone)
                .ok_or_else(|| untranslatable(format!("the time zone {zone}"))),
            None => Ok(rules),
        }
    }

    fn in_zone(self, zone: &str) -> Option<Self> {
        let in_utc = is_utc(zone);
        let zone: Tz = (if in_utc { "+00:00" } else { zone }).parse().ok()?;
        let today = self.now.with_timezone(&zone).date_naive();
        Some(Self {
            in_utc,
            today,
            ..self
        })
    }

    pub(super) fn require_utc(self) -> Result<()> {
        if !self.in_utc {
            return Err(untranslatable(
                "the local time of a timestamp, in a time zone other than UTC",
            ));
        }
        Ok(())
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
        format!("{}{mode}_{function}", self.dialect.name())
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

pub(super) fn is_utc(zone: &str) -> bool {
    ["utc", "etc/utc", "gmt", "etc/gmt", "z", "+00:00"].contains(&zone.to_lowercase().as_str())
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
