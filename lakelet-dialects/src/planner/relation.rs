//! Rows, and the names by which SQL knows their columns.

use std::collections::{HashMap, HashSet};

use datafusion::arrow::datatypes::DataType;
use datafusion::common::TableReference;
use datafusion::logical_expr::{Expr, LogicalPlan, cast, ident};
use lakelet_core::{Result, types};

use super::Value;
use super::steps::{named, names_of, one_row, project, replaced};

/// A planned query.
#[derive(Clone)]
pub struct Relation {
    pub(crate) plan: LogicalPlan,
    /// Their values are over the plan's columns. Those of a whole query are just these, in order.
    pub(crate) columns: Vec<Named>,
}

#[derive(Clone, Debug)]
pub(crate) struct Named {
    pub(super) table: Option<TableReference>,
    /// In lower case.
    pub(crate) name: String,
    /// As a result shows it.
    pub(super) label: String,
    pub(crate) value: Value,
    /// One side's key of a join with USING, which only its table's name finds.
    pub(super) is_merged: bool,
    /// Only its name finds it.
    pub(super) is_hidden: bool,
}

impl Named {
    pub(super) fn new(label: impl Into<String>, value: Value) -> Self {
        let label = label.into();
        Self {
            table: None,
            name: label.to_lowercase(),
            label,
            value,
            is_merged: false,
            is_hidden: false,
        }
    }

    pub(super) fn relabel(&mut self, label: String) {
        self.name = label.to_lowercase();
        self.label = label;
    }
}

impl Relation {
    /// Of a SELECT with no FROM.
    pub(super) fn one_row() -> Self {
        Self {
            plan: one_row(),
            columns: Vec::new(),
        }
    }

    /// Computes the columns, under names that may leave their SELECT.
    pub(super) fn computing(plan: LogicalPlan, mut columns: Vec<Named>) -> Result<Self> {
        let names = lasting_names(&columns);
        let exprs = (columns.iter_mut().zip(names)).map(|(column, name)| {
            let expr = std::mem::replace(&mut column.value.expr, ident(&name));
            named(expr, name)
        });
        let plan = project(plan, exprs.collect())?;
        for (column, field) in columns.iter_mut().zip(plan.schema().fields()) {
            column.value.data_type = field.data_type().clone();
        }
        Ok(Self { plan, columns })
    }

    /// Those that `*` stands for.
    pub(super) fn visible(&self) -> Vec<Named> {
        let visible = self
            .columns
            .iter()
            .filter(|column| !column.is_merged && !column.is_hidden);
        visible.cloned().collect()
    }

    pub(super) fn rebased(
        plan: LogicalPlan,
        mut columns: Vec<Named>,
        changes: &[(Expr, Expr)],
    ) -> Result<Self> {
        for column in &mut columns {
            column.value.expr = replaced(std::mem::take(&mut column.value.expr), changes)?;
        }
        Ok(Self { plan, columns })
    }
}

/// Each column's own name, unless that is taken or is no plain word.
fn lasting_names(columns: &[Named]) -> Vec<String> {
    let mut taken = HashSet::new();
    let name = |(position, column): (usize, &Named)| {
        let name = &column.name;
        let is_word = name.chars().all(|c| c.is_alphanumeric() || c == '_');
        if is_word && !name.starts_with("__") && taken.insert(name.clone()) {
            return name.clone();
        }
        format!("Column{}", position + 1)
    };
    columns.iter().enumerate().map(name).collect()
}

/// Under their labels, which may repeat, and without string views.
pub(super) fn presented(plan: LogicalPlan, columns: &[Named]) -> Result<LogicalPlan> {
    let mut uses = HashMap::<_, usize>::new();
    for column in columns {
        *uses.entry(&column.label).or_default() += 1;
    }
    let fields = plan.schema().fields().iter().zip(names_of(&plan));
    let exprs =
        (columns.iter().zip(fields).enumerate()).map(|(position, (column, (field, name)))| {
            let shown: DataType = types::without_views(field).data_type().clone();
            let mut value = ident(name);
            if shown != *field.data_type() {
                value = cast(value, shown);
            }
            let table = match uses[&column.label] {
                1 => column.table.clone(),
                _ => Some(TableReference::bare(format!("Column{}", position + 1))),
            };
            value.alias_qualified(table, &column.label)
        });
    let exprs = exprs.collect();
    project(plan, exprs)
}
