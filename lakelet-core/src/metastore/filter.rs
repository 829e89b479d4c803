//! Which partitions a scan wants: an exact test, and a looser condition that a server can apply.

use std::sync::Arc;

use chrono::Datelike;
use datafusion::arrow::datatypes::Fields;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::utils::split_binary;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};

type Predicate = dyn Fn(&[&[String]]) -> Vec<bool> + Send + Sync;

/// Chooses partitions by their values, as the metastore stores them.
#[derive(Clone)]
pub struct PartitionFilter {
    keep: Option<Arc<Predicate>>,
    condition: KeyCondition,
}

impl PartitionFilter {
    /// Keeps every partition.
    pub fn all() -> Self {
        Self {
            keep: None,
            condition: KeyCondition::TRUE,
        }
    }

    /// Keeps the partitions for which `keep` answers true. It is given many at once.
    pub fn new(keep: impl Fn(&[&[String]]) -> Vec<bool> + Send + Sync + 'static) -> Self {
        Self {
            keep: Some(Arc::new(keep)),
            ..Self::all()
        }
    }

    /// Takes the [`condition`](Self::condition) from filters that every wanted row meets. `keys`
    /// are the partition columns, in order.
    #[must_use]
    pub fn implying(self, keys: &Fields, filters: &[Expr]) -> Self {
        let parts = filters.iter().map(|filter| implied(keys, filter));
        Self {
            condition: KeyCondition::All(parts.collect()),
            ..self
        }
    }

    /// What every wanted partition meets. Others may too, so [`retain`](Self::retain) still decides.
    pub fn condition(&self) -> &KeyCondition {
        &self.condition
    }

    /// Removes the items whose partition values do not pass.
    pub fn retain<T>(&self, items: &mut Vec<T>, values: impl Fn(&T) -> &[String]) {
        if let Some(keep) = &self.keep {
            let mut passing = keep(&items.iter().map(values).collect::<Vec<_>>()).into_iter();
            items.retain(|_| passing.next().unwrap_or(true));
        }
    }
}

/// A condition on partition keys. It has no negation, so taking any part as true only widens it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum KeyCondition {
    /// Each of these holds.
    All(Vec<KeyCondition>),
    /// One of these holds.
    Any(Vec<KeyCondition>),
    /// The key at this position is not NULL and, read as the value's type, compares so with it.
    Key(usize, Comparison, KeyValue),
}

impl KeyCondition {
    const TRUE: Self = Self::All(Vec::new());
}

/// How a partition key stands to a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    /// `=`
    Equal,
    /// `>=`
    AtLeast,
    /// `<=`
    AtMost,
}

/// A value in a [`KeyCondition`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum KeyValue {
    /// Ordered by its UTF-8 bytes.
    Text(String),
    /// Of any width. The stored `07` equals 7.
    Integer(i64),
    /// As `yyyy-mm-dd`.
    Date(String),
}

fn implied(keys: &Fields, filter: &Expr) -> KeyCondition {
    let parts = |operator| {
        let parts = split_binary(filter, operator).into_iter();
        parts.map(|part| implied(keys, part)).collect()
    };
    let compare = |column: &Expr, comparison, literal: &Expr| {
        let (position, _) = keys.find(&column.try_as_col()?.name)?;
        let value = key_value(literal.as_literal()?)?;
        Some(KeyCondition::Key(position, comparison, value))
    };
    let condition = match filter {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            let between = |lesser, greater| {
                compare(lesser, Comparison::AtMost, greater)
                    .or_else(|| compare(greater, Comparison::AtLeast, lesser))
            };
            match op {
                Operator::And => Some(KeyCondition::All(parts(*op))),
                Operator::Or => Some(KeyCondition::Any(parts(*op))),
                Operator::Eq => compare(left, Comparison::Equal, right)
                    .or_else(|| compare(right, Comparison::Equal, left)),
                Operator::Lt | Operator::LtEq => between(left, right),
                Operator::Gt | Operator::GtEq => between(right, left),
                _ => None,
            }
        }
        Expr::InList(within) if !within.negated => (within.list.iter())
            .map(|item| compare(&within.expr, Comparison::Equal, item))
            .collect::<Option<_>>()
            .map(KeyCondition::Any),
        _ => None,
    };
    condition.unwrap_or(KeyCondition::TRUE)
}

fn key_value(literal: &ScalarValue) -> Option<KeyValue> {
    Some(match *literal {
        ScalarValue::Int8(number) => KeyValue::Integer(number?.into()),
        ScalarValue::Int16(number) => KeyValue::Integer(number?.into()),
        ScalarValue::Int32(number) => KeyValue::Integer(number?.into()),
        ScalarValue::Int64(number) => KeyValue::Integer(number?),
        ScalarValue::Date32(days) => {
            let date = chrono::DateTime::from_timestamp(i64::from(days?) * 86_400, 0)?.date_naive();
            let has_four_digits = (1000..=9999).contains(&date.year());
            KeyValue::Date(has_four_digits.then(|| date.to_string())?)
        }
        _ => KeyValue::Text(literal.try_as_str()??.to_owned()),
    })
}
