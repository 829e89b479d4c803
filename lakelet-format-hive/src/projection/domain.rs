//! The values that one projected key may take.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use datafusion::arrow::datatypes::FieldRef;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use lakelet_core::{Error, Result};

use super::dates::Dates;
use super::{MAX_PARTITIONS, too_many};
use crate::text::Settings;

#[derive(Debug)]
pub(super) enum Domain {
    Enum(Vec<String>),
    Integers {
        range: RangeInclusive<i64>,
        step: usize,
        digits: usize,
    },
    Dates(Dates),
    /// The query names the values.
    Injected,
}

pub(super) struct Choice {
    /// As a metastore would hold it.
    pub(super) value: String,
    pub(super) in_path: String,
}

impl From<String> for Choice {
    fn from(value: String) -> Self {
        Self {
            in_path: value.clone(),
            value,
        }
    }
}

/// The properties `projection.<key>.*`.
#[derive(Clone, Copy)]
pub(super) struct Properties<'f, 'a> {
    key: &'f str,
    table: Settings<'f, 'a>,
}

impl<'a> Properties<'_, 'a> {
    pub(super) fn optional<T>(
        self,
        name: &str,
        parse: impl FnOnce(&'a str) -> Option<T>,
    ) -> Result<Option<T>> {
        (self.table).parsed(&format!("projection.{}.{name}", self.key), parse)
    }

    pub(super) fn required<T>(
        self,
        name: &str,
        parse: impl FnOnce(&'a str) -> Option<T>,
    ) -> Result<T> {
        let missing = || Error::invalid(format!("projection.{}.{name} is missing", self.key));
        self.optional(name, parse)?.ok_or_else(missing)
    }

    /// Both ends count.
    pub(super) fn range<T: PartialOrd>(
        self,
        end: impl Fn(&str) -> Option<T>,
    ) -> Result<RangeInclusive<T>> {
        self.required("range", |text| {
            let (first, last) = text.split_once(',')?;
            Some(end(first.trim())?..=end(last.trim())?).filter(|range| !range.is_empty())
        })
    }

    pub(super) fn interval(self) -> Result<u32> {
        let parse = |text: &str| text.trim().parse().ok().filter(|interval| *interval > 0);
        Ok(self.optional("interval", parse)?.unwrap_or(1))
    }
}

impl Domain {
    pub(super) fn of(key: &FieldRef, table: Settings<'_, '_>) -> Result<Self> {
        let properties = Properties {
            key: key.name(),
            table,
        };
        let kind = properties.required("type", |kind| {
            let kinds = ["enum", "integer", "date", "injected"];
            (kinds.into_iter()).find(|known| known.eq_ignore_ascii_case(kind.trim()))
        })?;
        Ok(match kind {
            "enum" => {
                let values = properties.required("values", Some)?.split(',');
                let values = values.filter(|value| !value.is_empty());
                Self::Enum(values.map(Into::into).collect())
            }
            "integer" => {
                let digits =
                    properties.optional("digits", |text| text.trim().parse::<u8>().ok())?;
                Self::Integers {
                    range: properties.range(|end| end.parse().ok())?,
                    step: properties.interval()? as usize,
                    digits: digits.unwrap_or(0).into(),
                }
            }
            "date" => Self::Dates(Dates::of(properties)?),
            _ => Self::Injected,
        })
    }

    /// Each once. Those that the filters rule out may be left out.
    pub(super) fn choices(&self, key: &FieldRef, filters: &[Expr]) -> Result<Vec<Choice>> {
        let named = || (filters.iter()).find_map(|filter| named_values(filter, key.name()));
        let all: Box<dyn Iterator<Item = Choice>> = match self {
            Self::Enum(values) => Box::new(values.iter().cloned().map(Choice::from)),
            Self::Integers {
                range,
                step,
                digits,
            } => {
                let padded = move |number: i64| Choice::from(format!("{number:0digits$}"));
                let is_on_step =
                    |number: &i64| number.abs_diff(*range.start()).is_multiple_of(*step as u64);
                let is_comparable = key.data_type().is_integer() || key.data_type().is_string();
                // A range such as that of account numbers is too long to go through.
                match named().filter(|_| is_comparable) {
                    Some(values) => Box::new(
                        (values.into_iter().filter_map(|value| value.parse().ok()))
                            .filter(move |number| range.contains(number) && is_on_step(number))
                            .map(padded),
                    ),
                    None if range.clone().step_by(*step).nth(MAX_PARTITIONS).is_some() => {
                        return Err(too_many());
                    }
                    None => Box::new(range.clone().step_by(*step).map(padded)),
                }
            }
            Self::Dates(dates) => Box::new(dates.choices(key.data_type())),
            Self::Injected => Box::new(injected(key, named())?.into_iter().map(Choice::from)),
        };

        let mut choices = Vec::new();
        let mut seen = HashSet::new();
        for (count, choice) in all.enumerate() {
            if count == MAX_PARTITIONS {
                return Err(too_many());
            }
            if seen.insert(choice.in_path.clone()) {
                choices.push(choice);
            }
        }
        Ok(choices)
    }
}

fn injected(key: &FieldRef, named: Option<Vec<String>>) -> Result<Vec<String>> {
    let values = named.ok_or_else(|| {
        Error::invalid("it is injected, and the query does not give its values").with_help(format!(
            "add `{} = ...` or an IN list to the WHERE clause, and leave pruning on",
            key.name()
        ))
    })?;
    // Such a value would lead to another folder than its own.
    let strays = |value: &&String| value.split('/').any(|part| ["", ".", ".."].contains(&part));
    match values.iter().find(strays) {
        Some(value) => Err(Error::invalid(format!("{value:?} cannot name a folder"))),
        None => Ok(values),
    }
}

/// Values of which a column must have one for a filter to pass, if the filter names them.
fn named_values(filter: &Expr, column: &str) -> Option<Vec<String>> {
    let is_column = |expr: &Expr| expr.try_as_col().is_some_and(|used| used.name == column);
    let literals = |list: &[Expr]| {
        let values: Vec<_> = list.iter().map(Expr::as_literal).collect::<Option<_>>()?;
        let known = values.into_iter().filter(|value| !value.is_null());
        Some(known.map(ToString::to_string).collect())
    };
    match filter {
        Expr::InList(test) if !test.negated && is_column(&test.expr) => literals(&test.list),
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
            Operator::Eq if is_column(left) => literals(std::slice::from_ref(right)),
            Operator::Eq if is_column(right) => literals(std::slice::from_ref(left)),
            Operator::And => named_values(left, column).or_else(|| named_values(right, column)),
            Operator::Or => {
                Some([named_values(left, column)?, named_values(right, column)?].concat())
            }
            _ => None,
        },
        _ => None,
    }
}
