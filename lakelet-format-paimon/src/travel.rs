//! Picks the version to read: by `AS OF`, by the session's settings, or by the table's options.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use datafusion::arrow::compute::kernels::cast_utils::string_to_datetime;
use lakelet_core::format::{TableContext, TableVersion};
use lakelet_core::{Error, Result};
use paimon::spec::TableSchema;

use crate::branch::Branch;
use crate::options::{VERSION_SETTINGS, version_keys};
use crate::snapshot::Snapshot;
use crate::version::Version;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Selector {
    Snapshot(i64),
    Tag(String),
    /// A tag, else a branch, else a snapshot id or `watermark-<n>`.
    Name(String),
    /// The last snapshot committed by this time, in milliseconds since the epoch.
    Time(i64),
    /// The first snapshot whose watermark is at least this.
    Watermark(i64),
}

impl Selector {
    pub(crate) fn of_clause(version: &TableVersion) -> Self {
        match version {
            TableVersion::Number(id) => Self::Snapshot(*id),
            TableVersion::Name(name) => Self::Name(name.clone()),
            TableVersion::Time(time) => Self::Time(time.timestamp_millis()),
        }
    }

    pub(crate) fn of_session(context: &TableContext) -> Result<Option<Self>> {
        let given = |key: &&'static str| Some((*key, context.setting(key)?));
        Self::only(VERSION_SETTINGS.iter().filter_map(given).collect())
    }

    pub(crate) fn of_table(schema: &TableSchema) -> Result<Option<Self>> {
        let given = |key| Some((key, schema.options().get(key)?.as_str()));
        Self::only(version_keys().filter_map(given).collect())
    }

    fn only(given: Vec<(&str, &str)>) -> Result<Option<Self>> {
        match given.as_slice() {
            [] => Ok(None),
            [(key, value)] => Self::parse(key, value).map(Some),
            [(one, _), (other, _), ..] => Err(Error::invalid(format!(
                "both `{one}` and `{other}` choose a version"
            ))
            .with_help("set one of them to null")),
        }
    }

    fn parse(key: &str, value: &str) -> Result<Self> {
        let invalid = |what| Error::invalid(format!("`{key}` is '{value}', which is not {what}"));
        let number = || value.trim().parse().map_err(|_| invalid("a whole number"));
        Ok(match key.rsplit('.').next() {
            Some("snapshot-id") => Self::Snapshot(number()?),
            Some("tag-name") => Self::Tag(value.to_owned()),
            Some("timestamp-millis") => Self::Time(number()?),
            Some("watermark") => Self::Watermark(number()?),
            Some("timestamp") => {
                let time = string_to_datetime(&Utc, value).map_err(|_| invalid("a timestamp"))?;
                Self::Time(time.timestamp_millis())
            }
            _ => Self::Name(value.to_owned()),
        })
    }

    pub(crate) async fn find(&self, branch: &Arc<Branch>) -> Result<Version> {
        let snapshot = match self {
            Self::Snapshot(id) => branch.snapshot(*id).await?,
            Self::Tag(name) => (branch.tag(name).await?)
                .ok_or_else(|| Error::not_found(format!("it has no tag '{name}'")))?,
            Self::Name(name) => return find_by_name(branch, name).await,
            Self::Time(millis) => last_by(branch, *millis).await?.ok_or_else(|| {
                let time = DateTime::from_timestamp_millis(*millis);
                let time = time.map_or(millis.to_string(), |time| time.to_string());
                Error::not_found(format!("it has no snapshot as old as {time}"))
                    .with_help("older snapshots may have expired; `$snapshots` lists the others")
            })?,
            Self::Watermark(watermark) => first_at_watermark(branch, *watermark).await?,
        };
        Version::at(branch, snapshot).await
    }
}

async fn find_by_name(branch: &Arc<Branch>, name: &str) -> Result<Version> {
    let watermark = name.strip_prefix("watermark-").map(str::parse);
    let snapshot = if let Some(tag) = branch.tag(name).await? {
        tag
    } else if let Some(sibling) = branch.sibling(name).await? {
        return Version::latest(&sibling).await;
    } else if let Ok(id) = name.parse() {
        branch.snapshot(id).await?
    } else if let Some(Ok(watermark)) = watermark {
        first_at_watermark(branch, watermark).await?
    } else {
        let problem = format!("it has no tag or branch '{name}'");
        return Err(Error::not_found(problem));
    };
    Version::at(branch, snapshot).await
}

/// The last snapshot committed by a time.
pub(crate) async fn last_by(branch: &Branch, millis: i64) -> Result<Option<Arc<Snapshot>>> {
    let ids: Vec<_> = branch.snapshot_ids().collect();
    let mut low = 0;
    let mut high = ids.len();
    let mut found = None;
    while low < high {
        let middle = low.midpoint(high);
        let snapshot = branch.snapshot(ids[middle]).await?;
        if snapshot.millis() <= millis {
            found = Some(snapshot);
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    if found.is_some() && low < ids.len() {
        // Fails if the next snapshot is lost, since that one may be the right one.
        branch.snapshot(ids[low - 1] + 1).await?;
    }
    Ok(found)
}

async fn first_at_watermark(branch: &Branch, watermark: i64) -> Result<Arc<Snapshot>> {
    let mut snapshots = branch.all_snapshots().await?.into_iter();
    let found = snapshots.find(|snapshot| snapshot.commit.watermark() >= Some(watermark));
    found.ok_or_else(|| Error::not_found(format!("no snapshot has reached watermark {watermark}")))
}
