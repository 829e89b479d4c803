//! Works out a new table's columns, from its statement's lists and from its query.

use std::collections::HashSet;

use datafusion::arrow::datatypes::Fields;
use lakelet_core::format::TableDefinition;
use lakelet_core::metastore::Column;
use lakelet_core::{Error, Result};

#[derive(Clone, Debug, Default)]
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
                    match find_column(&self.of_partitions, field.name()) {
                        Some(typed) => table.columns.push(typed.clone()),
                        None => {
                            table.add_column(&field.as_ref().clone().with_nullable(true), None)?
                        }
                    }
                }
            }
            None => table.columns = [self.listed, self.of_partitions].concat(),
        }
        require_distinct(
            table.columns.iter().map(|column| column.name.clone()),
            "column",
        )?;

        let partition_columns = table.partitioning.iter_mut().map(|item| &mut item.column);
        for name in (partition_columns.chain(&mut table.primary_key)).chain(&mut table.not_null) {
            let column = find_column(&table.columns, name).ok_or_else(|| {
                Error::invalid(format!("`{name}` is not among the table's columns"))
                    .suggesting(name, table.columns.iter().map(|column| &column.name))
            })?;
            name.clone_from(&column.name);
        }
        require_distinct(table.primary_key.iter().cloned(), "key column")?;
        let partitioning = table.partitioning.iter().map(ToString::to_string);
        require_distinct(partitioning, "partition column")
    }
}

/// In any case.
pub(in crate::sql) fn find_column<'a>(columns: &'a [Column], name: &str) -> Option<&'a Column> {
    let name = name.to_lowercase();
    let is_named = |column: &&Column| column.name.to_lowercase() == name;
    columns.iter().find(is_named)
}

fn require_distinct(mut names: impl Iterator<Item = String>, what: &str) -> Result<()> {
    let mut seen = HashSet::new();
    match names.find(|name| !seen.insert(name.to_lowercase())) {
        Some(name) => Err(Error::invalid(format!("{what} `{name}` is listed twice"))),
        None => Ok(()),
    }
}
