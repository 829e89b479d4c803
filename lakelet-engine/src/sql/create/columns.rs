//! Works out a new table's columns, from its statement's lists and from its query.

use std::collections::HashSet;

use datafusion::arrow::datatypes::Fields;
use lakelet_core::format::TableDefinition;
use lakelet_core::metastore::Column;
use lakelet_core::{Error, Result};

#[derive(Debug, Default)]
pub(super) struct Columns {
    pub(super) listed: Vec<Column>,
    /// Those that PARTITIONED BY gives a type, as in Hive.
    pub(super) of_partitions: Vec<Column>,
}

impl Columns {
    /// Gives the definition its columns, in the order of the query's if it has one.
    pub(super) fn complete(
        self,
        table: &mut TableDefinition,
        query: Option<&Fields>,
    ) -> Result<()> {
        match query.filter(|_| self.listed.is_empty()) {
            Some(fields) => {
                for field in fields {
                    match find(&self.of_partitions, field.name()) {
                        Some(typed) => table.columns.push(typed.clone()),
                        None => {
                            table.add_column(&field.as_ref().clone().with_nullable(true), None)?
                        }
                    }
                }
            }
            None => table.columns = [self.listed, self.of_partitions].concat(),
        }
        require_distinct(table.columns.iter().map(|it| it.name.clone()), "column")?;

        let partition_columns = table.partitioning.iter_mut().map(|item| &mut item.column);
        for name in (partition_columns.chain(&mut table.primary_key)).chain(&mut table.not_null) {
            let column = find(&table.columns, name).ok_or_else(|| {
                Error::invalid(format!("`{name}` is not among the table's columns"))
                    .suggesting(name, table.columns.iter().map(|column| &column.name))
            })?;
            name.clone_from(&column.name);
        }
        require_distinct(table.primary_key.iter().cloned(), "key column")?;
        require_distinct(
            table.partitioning.iter().map(ToString::to_string),
            "partition column",
        )
    }
}

fn find<'a>(columns: &'a [Column], name: &str) -> Option<&'a Column> {
    let name = name.to_lowercase();
    columns
        .iter()
        .find(|column| column.name.to_lowercase() == name)
}

fn require_distinct(mut names: impl Iterator<Item = String>, what: &str) -> Result<()> {
    let mut seen = HashSet::new();
    match names.find(|name| !seen.insert(name.to_lowercase())) {
        Some(name) => Err(Error::invalid(format!("{what} `{name}` is listed twice"))),
        None => Ok(()),
    }
}
