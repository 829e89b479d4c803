//! Parses OPTIMIZE and VACUUM.

use std::time::Duration;

use datafusion::arrow::compute::SortOptions;
use lakelet_core::{Error, Result};

use super::optimize::{Optimize, Order};
use super::vacuum::Vacuum;
use super::{Chore, Work};
use crate::sql::cursor::Cursor;
use crate::sql::lexer::Kind;
use crate::sql::query::Query;

const AFTER_A_CONDITION: [&str; 3] = ["order by", "zorder by", "dry run"];

impl Chore {
    pub(in crate::sql) fn parse(cursor: &mut Cursor<'_>) -> Result<Self> {
        let optimizes = cursor.take("optimize");
        if !optimizes {
            cursor.expect("vacuum")?;
        }
        // A table may have one of these words for its name.
        let has_noun = matches!(cursor.kind_at(1), Some(Kind::Word | Kind::QuotedName));
        let is_of_schema = has_noun && cursor.take_any(&["schema", "database"]);
        if has_noun && !is_of_schema {
            cursor.take("table");
        }
        let name = cursor.dotted_name()?;
        let work = if optimizes {
            Work::Optimize(Box::new(optimize(cursor, &name, is_of_schema)?))
        } else {
            Work::Vacuum(vacuum(cursor)?)
        };
        Ok(Self {
            name,
            is_of_schema,
            work,
        })
    }
}

fn optimize(cursor: &mut Cursor<'_>, name: &[String], is_of_schema: bool) -> Result<Optimize> {
    let filter = cursor
        .take("where")
        .then(|| filter(cursor, name))
        .transpose()?;
    let order = if cursor.take("order by") {
        Some(Order::Sorted(cursor.one_or_more(sort_key)?))
    } else if cursor.take("zorder by") {
        Some(Order::Interleaved(cursor.one_or_more(Cursor::name)?))
    } else {
        None
    };
    if is_of_schema && (filter.is_some() || order.is_some()) {
        return Err(Error::invalid(
            "OPTIMIZE SCHEMA takes no WHERE and no order, since its tables differ",
        ));
    }
    Ok(Optimize {
        filter,
        order,
        is_dry_run: cursor.take("dry run"),
    })
}

/// The query that reads the rows which meet the condition.
fn filter(cursor: &mut Cursor<'_>, name: &[String]) -> Result<Query> {
    let quoted = Vec::from_iter(name.iter().map(|part| crate::sql::quoted(part)));
    let start = format!("SELECT 1 FROM {} WHERE ", quoted.join("."));
    cursor.parse_until(&AFTER_A_CONDITION, |condition| {
        Query::parse(&format!("{start}{condition}"))
            .map_err(|error| error.shifted(-(start.len() as isize)))
    })
}

fn sort_key(cursor: &mut Cursor<'_>) -> Result<(String, SortOptions)> {
    let name = cursor.name()?;
    let descending = !cursor.take("asc") && cursor.take("desc");
    let nulls_first = !cursor.take("nulls last") && cursor.take("nulls first");
    Ok((
        name,
        SortOptions {
            descending,
            nulls_first,
        },
    ))
}

fn vacuum(cursor: &mut Cursor<'_>) -> Result<Vacuum> {
    let retain = cursor.take("retain").then(|| age(cursor)).transpose()?;
    let is_dry_run = cursor.take("dry run");
    Ok(Vacuum {
        retain,
        is_forced: cursor.take("force"),
        is_dry_run: is_dry_run || cursor.take("dry run"),
    })
}

fn age(cursor: &mut Cursor<'_>) -> Result<Duration> {
    let mistake = cursor.expected("a number of HOURS or DAYS");
    let number: f64 = cursor.option_word()?.parse().map_err(|_| mistake.clone())?;
    let hours = if cursor.take_any(&["hours", "hour"]) {
        number
    } else if cursor.take_any(&["days", "day"]) {
        24.0 * number
    } else {
        return Err(cursor.expected("HOURS or DAYS"));
    };
    Duration::try_from_secs_f64(3600.0 * hours).map_err(|_| mistake)
}
