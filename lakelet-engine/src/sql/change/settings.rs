//! Which of a table's columns, or fields inside them, a clause gives values to.

use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::sql::sqlparser::ast::{Expr, Ident};
use lakelet_core::write::Rule;
use lakelet_core::{Error, Result};
use lakelet_dialects::planner::{Operand, Pairing};

use super::syntax::{Clause, Values};
use crate::sql::insert::position;
use crate::write::{Assignment, Given};

pub(super) struct Setting<'a> {
    column: usize,
    /// The positions that lead into the column's structs.
    path: Vec<usize>,
    /// `None` for DEFAULT.
    pub(super) value: Option<Operand<'a>>,
}

/// `table_name` is what the statement may put before a column's name.
pub(super) fn of<'a>(
    clause: &'a Clause,
    table: &'a Schema,
    table_name: &str,
    rules: &[Rule],
) -> Result<Vec<Setting<'a>>> {
    let inserts = clause.pairing == Pairing::SourceOnly;
    let whole = |(column, value)| Setting {
        column,
        path: Vec::new(),
        value,
    };
    let written = |value: &'a Option<Expr>| value.as_ref().map(Operand::Written);
    let settings: Vec<_> = match &clause.values {
        None => Vec::new(),
        Some(Values::OfSource) => {
            let columns =
                (0..table.fields().len()).filter(|column| !fills_itself(*column, inserts, rules));
            columns
                .map(|column| whole((column, Some(Operand::OfSource(table.field(column).name())))))
                .collect()
        }
        Some(Values::InOrder(values)) => {
            Assignment::check_width(values.len(), table.fields().len())?;
            values.iter().map(written).enumerate().map(whole).collect()
        }
        Some(Values::Named(values)) => {
            let setting = |(name, value): &'a (Vec<Ident>, _)| {
                let (column, path) = resolve(name, table, table_name)?;
                let value = written(value);
                Ok(Setting {
                    column,
                    path,
                    value,
                })
            };
            values.iter().map(setting).collect::<Result<_>>()?
        }
    };
    for (place, setting) in settings.iter().enumerate() {
        let name = table.field(setting.column).name();
        let is_identity =
            |rule: &Rule| matches!(rule, Rule::Identity(column, _) if *column == setting.column);
        let problem = match setting {
            _ if settings[..place]
                .iter()
                .any(|earlier| earlier.overlaps(setting)) =>
            {
                "is given twice"
            }
            _ if !setting.path.is_empty() && (inserts || setting.value.is_none()) => {
                "needs a whole value here"
            }
            _ if !inserts && rules.iter().any(is_identity) => {
                "is an identity column, and cannot be updated"
            }
            _ => continue,
        };
        return Err(Error::invalid(format!("column `{name}` {problem}")));
    }
    Ok(settings)
}

/// Whether an update needs the value that a column had.
pub(super) fn keep(settings: &[Setting<'_>], column: usize) -> bool {
    !settings
        .iter()
        .any(|setting| setting.column == column && setting.path.is_empty())
}

/// `values` has the query's column for each value of the settings, and `old` for a column as it was.
pub(super) fn given(
    settings: &[Setting<'_>],
    values: &[usize],
    old: impl Iterator<Item = Option<usize>>,
) -> Vec<Given> {
    let mut given = Vec::from_iter(old.map(|old| old.map_or(Given::Nothing, Given::Kept)));
    let mut values = values.iter().copied();
    for setting in settings {
        let value = setting.value.and_then(|_| values.next());
        let slot = &mut given[setting.column];
        *slot = match (std::mem::take(slot), value) {
            (_, None) => Given::Nothing,
            (Given::Kept(old), Some(value)) if !setting.path.is_empty() => {
                Given::Fields(old, vec![(setting.path.clone(), value)])
            }
            (Given::Fields(old, mut fields), Some(value)) => {
                fields.push((setting.path.clone(), value));
                Given::Fields(old, fields)
            }
            (_, Some(value)) => Given::Value(value),
        };
    }
    given
}

impl Setting<'_> {
    fn overlaps(&self, other: &Self) -> bool {
        self.column == other.column
            && self
                .path
                .iter()
                .zip(&other.path)
                .all(|(own, other)| own == other)
    }
}

fn fills_itself(column: usize, inserts: bool, rules: &[Rule]) -> bool {
    rules.iter().any(|rule| match rule {
        Rule::Generated(own, _) => *own == column,
        Rule::Identity(own, identity) => *own == column && !(inserts && identity.takes_values),
        _ => false,
    })
}

fn resolve(name: &[Ident], table: &Schema, table_name: &str) -> Result<(usize, Vec<usize>)> {
    let name = match name {
        [first, second, ..]
            if first.value == table_name && position(table, &second.value).is_ok() =>
        {
            &name[1..]
        }
        _ => name,
    };
    let column = position(table, &name[0].value)?;
    let mut field = table.field(column);
    let mut path = Vec::new();
    for part in &name[1..] {
        let DataType::Struct(members) = field.data_type() else {
            return Err(Error::invalid(format!(
                "`{}` is no struct, and has no field `{part}`",
                field.name()
            )));
        };
        let missing = || Error::invalid(format!("`{}` has no field `{part}`", field.name()));
        let found = members
            .iter()
            .position(|member| member.name().to_lowercase() == part.value);
        path.push(found.ok_or_else(missing)?);
        field = &members[path[path.len() - 1]];
    }
    Ok((column, path))
}
