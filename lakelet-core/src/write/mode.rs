//! What a write does with the rows that a table has already.

use std::collections::HashSet;

use datafusion::common::ScalarValue;

use super::Operation;

/// Which rows a write replaces.
#[derive(Clone, Debug, PartialEq)]
pub enum WriteMode {
    /// None.
    Append,
    /// Those of the partitions that get new rows; or all, if the table has no partitions.
    OverwriteWritten,
    /// Those of every partition with these values, each for a column's position in the table.
    OverwriteNamed(Vec<(usize, ScalarValue)>),
    /// Those that its [`RowEdits`](super::RowEdits) take out.
    ChangeRows(Operation),
}

impl WriteMode {
    /// What a table must be capable of.
    pub(super) fn operation(&self) -> Operation {
        match self {
            Self::Append => Operation::Append,
            Self::OverwriteWritten | Self::OverwriteNamed(_) => Operation::Overwrite,
            Self::ChangeRows(operation) => *operation,
        }
    }

    /// Whether it is an INSERT OVERWRITE.
    pub fn overwrites(&self) -> bool {
        self.operation() == Operation::Overwrite
    }

    /// Whether it is an OPTIMIZE.
    pub fn compacts(&self) -> bool {
        self.operation() == Operation::Optimize
    }

    /// For a table that is partitioned by these columns, given the partitions that get new rows.
    /// `None` if nothing is replaced.
    pub fn replaced<'a>(
        &self,
        partition_columns: &[usize],
        written: impl IntoIterator<Item = &'a Vec<ScalarValue>>,
    ) -> Option<Replaced> {
        let (keys, values) = match self {
            Self::Append | Self::ChangeRows(_) => return None,
            Self::OverwriteWritten if partition_columns.is_empty() => (vec![], [vec![]].into()),
            Self::OverwriteWritten => {
                let values = |partition: &Vec<_>| partition.iter().map(comparable).collect();
                let all = Vec::from_iter(0..partition_columns.len());
                (all, HashSet::from_iter(written.into_iter().map(values)))
            }
            Self::OverwriteNamed(named) => {
                let named = named.iter().filter_map(|(column, value)| {
                    let key = partition_columns.iter().position(|key| key == column)?;
                    Some((key, comparable(value)))
                });
                let (keys, values) = named.unzip();
                (keys, [values].into())
            }
        };
        (!values.is_empty()).then_some(Replaced { keys, values })
    }
}

/// The partitions that an overwrite replaces.
#[derive(Clone, Debug)]
pub struct Replaced {
    /// The positions, among a partition's values, of those that count.
    keys: Vec<usize>,
    values: HashSet<Vec<ScalarValue>>,
}

impl Replaced {
    /// Takes a value for each partition column.
    pub fn contains(&self, partition: &[ScalarValue]) -> bool {
        let values = self.keys.iter().map(|key| partition.get(*key));
        let values: Option<Vec<_>> = values.map(|value| value.map(comparable)).collect();
        values.is_some_and(|values| self.values.contains(&values))
    }
}

/// The same for every form of one value.
fn comparable(value: &ScalarValue) -> ScalarValue {
    match value {
        _ if value.is_null() => ScalarValue::Null,
        ScalarValue::Utf8View(text) => ScalarValue::Utf8(text.clone()),
        ScalarValue::Float32(Some(number)) if number.is_nan() => f32::NAN.into(),
        ScalarValue::Float64(Some(number)) if number.is_nan() => f64::NAN.into(),
        other => other.clone(),
    }
}
