//! Makes a table's rows from a query's: which value fills each column, and what the rows must meet.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, RecordBatch, StructArray, new_null_array,
};
use datafusion::arrow::datatypes::{Field, FieldRef, Fields, SchemaRef};
use datafusion::common::ScalarValue;
use lakelet_core::arrays::{batch_of, masked};
use lakelet_core::types::children;
use lakelet_core::write::{Identity, Rule, Transaction};
use lakelet_core::{Error, Result};

use super::AssignmentCast;
use super::rules::{Formula, draft_of};
use crate::scope::Scope;

/// What a statement gives for a column. A number is a column of its query.
#[derive(Clone, Debug, Default)]
pub(crate) enum Given {
    #[default]
    Nothing,
    Value(usize),
    Constant(ScalarValue),
    /// The value that the row had.
    Kept(usize),
    /// The same, with new values for some fields, each by its positions in the structs.
    Fields(usize, Vec<(Vec<usize>, usize)>),
}

#[derive(Debug)]
enum Source {
    Given(Given),
    Default(Formula),
    Next(Arc<Identity>),
}

#[derive(Debug)]
pub(crate) struct Assignment {
    table: SchemaRef,
    draft: SchemaRef,
    sources: Vec<Source>,
    /// Each with whether the statement gives its column a value too.
    generated: Vec<(usize, Formula, bool)>,
    checks: Vec<(String, Formula)>,
    cast: AssignmentCast,
}

impl Assignment {
    /// For new rows. `given` has an item for each column of the table.
    pub(crate) fn new(
        transaction: &dyn Transaction,
        given: Vec<Given>,
        query: &Fields,
        cast: AssignmentCast,
        scope: &Scope,
    ) -> Result<Self> {
        let mut new = Self::of(transaction.schema(), given, cast);
        new.check_types(query)?;
        for rule in transaction.rules() {
            new.obey(rule, scope)?;
        }
        for (column, source) in new.sources.iter_mut().enumerate() {
            if let Source::Given(given @ Given::Nothing) = source {
                *given = Given::Constant(transaction.default_of(column)?);
            }
        }
        Ok(new)
    }

    /// For rows that the table has already, and whose columns are these of a query.
    pub(crate) fn as_they_are(
        table: SchemaRef,
        columns: impl Iterator<Item = usize>,
        cast: AssignmentCast,
    ) -> Self {
        Self::of(table, columns.map(Given::Kept).collect(), cast)
    }

    /// What a query gives whose columns go to these `targets`.
    pub(crate) fn in_order(query: &Fields, targets: &[usize], width: usize) -> Result<Vec<Given>> {
        Self::check_width(query.len(), targets.len())?;
        let mut given = vec![Given::Nothing; width];
        for (position, target) in targets.iter().enumerate() {
            given[*target] = Given::Value(position);
        }
        Ok(given)
    }

    pub(crate) fn check_width(given: usize, wanted: usize) -> Result<()> {
        if given == wanted {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "the number of values in a row is {given}, and the number of columns to fill is {wanted}"
        )))
    }

    fn of(table: SchemaRef, given: Vec<Given>, cast: AssignmentCast) -> Self {
        Self {
            draft: draft_of(&table),
            table,
            sources: given.into_iter().map(Source::Given).collect(),
            generated: Vec::new(),
            checks: Vec::new(),
            cast,
        }
    }

    fn check_types(&self, query: &Fields) -> Result<()> {
        for (source, column) in self.sources.iter().zip(self.table.fields()) {
            match source {
                Source::Given(Given::Value(value)) => {
                    AssignmentCast::check(query[*value].data_type(), column)?
                }
                Source::Given(Given::Fields(_, fields)) => {
                    for (path, value) in fields {
                        AssignmentCast::check(query[*value].data_type(), field_at(column, path))?;
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn obey(&mut self, rule: Rule, scope: &Scope) -> Result<()> {
        let formula = |text: &str| Formula::new(text, &self.draft, scope);
        let is_open = |column: usize| matches!(self.sources[column], Source::Given(Given::Nothing));
        let is_kept = |column: usize| matches!(self.sources[column], Source::Given(Given::Kept(_)));
        match rule {
            Rule::Check { name, condition } => self.checks.push((name, formula(&condition)?)),
            Rule::Generated(column, text) => {
                self.generated.push((
                    column,
                    formula(&text)?,
                    !is_open(column) && !is_kept(column),
                ));
            }
            Rule::Default(column, text) if is_open(column) => {
                self.sources[column] = Source::Default(formula(&text)?)
            }
            Rule::Identity(column, identity) if is_open(column) => {
                self.sources[column] = Source::Next(identity)
            }
            Rule::Identity(column, identity) if !identity.takes_values && !is_kept(column) => {
                let name = self.table.field(column).name();
                return Err(Error::invalid(format!(
                    "column `{name}` is GENERATED ALWAYS AS IDENTITY, and takes no value"
                ))
                .with_help("list the other columns"));
            }
            _ => {}
        }
        Ok(())
    }

    pub(crate) fn apply(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let rows = batch.num_rows();
        let columns = (0..self.sources.len()).map(|column| self.values(column, batch));
        let mut columns = columns.collect::<Result<Vec<_>>>()?;
        for (column, formula, is_given) in &self.generated {
            let field = self.table.field(*column);
            let values = formula.values(&batch_of(&self.draft, columns.clone(), rows)?)?;
            let values = self.cast.column(&values, field)?;
            if *is_given && values.as_ref() != columns[*column].as_ref() {
                let problem = format!(
                    "column `{}` is generated, and must equal `{}`",
                    field.name(),
                    formula.text
                );
                return Err(Error::invalid(problem).with_help("leave the column out"));
            }
            columns[*column] = values;
        }
        let made = batch_of(&self.table, columns, rows)?;
        self.checks
            .iter()
            .try_for_each(|(name, check)| check.require(name, &made))?;
        Ok(made)
    }

    fn values(&self, column: usize, batch: &RecordBatch) -> Result<ArrayRef> {
        let field = &self.table.fields()[column];
        let rows = batch.num_rows();
        let is_computed_later =
            |(generated, _, is_given): &(usize, _, bool)| *generated == column && !is_given;
        let values = match &self.sources[column] {
            _ if self.generated.iter().any(is_computed_later) => {
                return Ok(new_null_array(field.data_type(), rows));
            }
            Source::Given(Given::Nothing) => new_null_array(field.data_type(), rows),
            Source::Given(Given::Value(at) | Given::Kept(at)) => Arc::clone(batch.column(*at)),
            Source::Given(Given::Constant(value)) => value.to_array_of_size(rows)?,
            Source::Given(Given::Fields(whole, fields)) => {
                let set = |whole, (path, value): &(Vec<usize>, usize)| {
                    with_field(&whole, path, batch.column(*value))
                };
                fields
                    .iter()
                    .try_fold(Arc::clone(batch.column(*whole)), set)?
            }
            Source::Default(formula) => formula.values(batch)?,
            Source::Next(identity) => identity.take(rows)?,
        };
        self.cast.column(&values, field)
    }
}

fn field_at<'a>(column: &'a FieldRef, path: &[usize]) -> &'a FieldRef {
    path.iter().fold(column, |outer, position| {
        &children(outer.data_type())[*position]
    })
}

/// A struct that is NULL becomes one whose other fields are NULL, as in Spark.
fn with_field(structs: &ArrayRef, path: &[usize], values: &ArrayRef) -> Result<ArrayRef> {
    let Some((position, inner)) = path.split_first() else {
        return Ok(Arc::clone(values));
    };
    let structs = structs.as_struct();
    let parts = (0..structs.num_columns()).map(|part| masked(structs, part));
    let mut parts = parts.collect::<Result<Vec<_>>>()?;
    parts[*position] = with_field(&parts[*position], inner, values)?;
    let field = |(old, part): (&FieldRef, &ArrayRef)| {
        Field::new(old.name(), part.data_type().clone(), true)
    };
    let fields = structs.fields().iter().zip(&parts).map(field).collect();
    Ok(Arc::new(StructArray::try_new(fields, parts, None)?))
}
