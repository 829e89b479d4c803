//! Parses CREATE TABLE, in Hive's spelling and in the WITH spelling.

use lakelet_core::format::{Partitioning, TableDefinition};
use lakelet_core::metastore::{Column, Properties};
use lakelet_core::storage::Location;
use lakelet_core::{Error, Result};

use super::columns::Columns;
use super::{CreateTable, keys};
use crate::sql::column_type::column_type;
use crate::sql::cursor::Cursor;
use crate::sql::lexer::Kind;
use crate::sql::query::Query;
use crate::sql::refusal;

/// The clauses of ROW FORMAT DELIMITED, with the SerDe properties that Hive stores for them.
/// Hive 2 reads only the misspelt collection key, and Hive 3 only the other.
const DELIMITERS: [(&str, &[&str]); 6] = [
    (
        "fields terminated by",
        &["field.delim", "serialization.format"],
    ),
    ("escaped by", &["escape.delim"]),
    (
        "collection items terminated by",
        &["collection.delim", "colelction.delim"],
    ),
    ("map keys terminated by", &["mapkey.delim"]),
    ("lines terminated by", &["line.delim"]),
    ("null defined as", &["serialization.null.format"]),
];

impl CreateTable {
    /// Parses what follows CREATE, and also returns the table's name.
    pub(in crate::sql) fn parse(cursor: &mut Cursor<'_>) -> Result<(Vec<String>, Self)> {
        let mut definition = TableDefinition::default();
        let replaces = cursor.take("or replace");
        definition.says_external = cursor.take("external");
        if replaces && !matches!(cursor.word_at(0).as_str(), "table" | "") {
            return Err(refusal(&format!(
                "CREATE OR REPLACE {}",
                cursor.word_at(0).to_uppercase()
            )));
        }
        cursor.expect("table")?;
        let if_not_exists = !replaces && cursor.take("if not exists");
        let name = cursor.dotted_name()?;
        let mut columns = Columns::default();
        let mut query = None;
        if cursor.kind_at(0) == Some(Kind::Sign('(')) {
            let items = cursor.list(|cursor| column_or_key(cursor, &mut definition))?;
            columns.listed.extend(items.into_iter().flatten());
        }
        while !cursor.at_end() {
            if cursor.take("as") {
                query = Some(Query::rest_of(cursor)?);
            } else {
                clause(cursor, &mut definition, &mut columns)?;
            }
        }
        let statement = Self {
            definition,
            columns,
            if_not_exists,
            replaces,
            query,
        };
        Ok((name, statement))
    }
}

fn clause(
    cursor: &mut Cursor<'_>,
    table: &mut TableDefinition,
    columns: &mut Columns,
) -> Result<()> {
    if let Some(comment) = cursor.text_after("comment")? {
        table.properties.insert("comment".into(), comment);
    } else if cursor.take("partitioned by") {
        let items = cursor.list(|cursor| partitioning(cursor, table, columns))?;
        table.partitioning.extend(items);
    } else if cursor.take("row format delimited") {
        while let Some((_, keys)) = DELIMITERS.iter().find(|(words, _)| cursor.take(words)) {
            let value = cursor.text()?;
            let pairs = keys.iter().map(|key| ((*key).to_owned(), value.clone()));
            table.serde_properties.extend(pairs);
        }
    } else if let Some(serde) = cursor.text_after("row format serde")? {
        once(&mut table.serde, serde, "SerDe")?;
    } else if cursor.take("with serdeproperties") {
        table.serde_properties.extend(properties(cursor)?);
    } else if let Some(class) = cursor.text_after("stored as inputformat")? {
        once(&mut table.input_format, class, "input format")?;
        cursor.expect("outputformat")?;
        table.output_format = Some(cursor.text()?);
    } else if cursor.take("stored as") {
        once(&mut table.format, cursor.name()?.to_lowercase(), "format")?;
        table.says_stored_as = true;
    } else if cursor.take("using") {
        once(&mut table.format, cursor.name()?.to_lowercase(), "format")?;
    } else if let Some(class) = cursor.text_after("stored by")? {
        once(&mut table.storage_handler, class, "storage handler")?;
    } else if let Some(location) = cursor.text_after("location")? {
        set_location(table, &location)?;
    } else if cursor.take("tblproperties") {
        let mut given = properties(cursor)?;
        take_athenas_type(&mut given, table)?;
        table.properties.extend(given);
    } else if cursor.take("with") {
        let mut options = properties(cursor)?;
        take_athenas_type(&mut options, table)?;
        for (key, value) in options {
            let key = keys::checked(key)?;
            match key.as_str() {
                "format" => once(&mut table.format, value.to_lowercase(), "format")?,
                "location" => set_location(table, &value)?,
                _ => drop(table.properties.insert(key, value)),
            }
        }
    } else {
        return Err(match cursor.word_at(0).as_str() {
            word @ ("like" | "options") => {
                refusal(&format!("CREATE TABLE ... {}", word.to_uppercase()))
            }
            word @ ("clustered" | "skewed") => refusal(&format!("{} BY", word.to_uppercase())),
            _ => cursor.expected("a clause such as PARTITIONED BY, STORED AS, LOCATION or WITH"),
        });
    }
    Ok(())
}

/// Beside its `table_type`, Athena's `format` is that of the data files.
fn take_athenas_type(given: &mut Properties, table: &mut TableDefinition) -> Result<()> {
    let is_iceberg = |kind: &String| kind.eq_ignore_ascii_case("iceberg");
    if table.says_external || !given.get("table_type").is_some_and(is_iceberg) {
        return Ok(());
    }
    given.retain(|key, value| {
        key != "table_type"
            && !(key == "format" && value.eq_ignore_ascii_case("parquet"))
            && (key.as_str(), value.as_str()) != ("is_external", "false")
    });
    if let Some(files) = given.remove("format").filter(|files| !is_iceberg(files)) {
        return Err(refusal(&format!("an Iceberg table with {files} files")));
    }
    table.format.take_if(|format| is_iceberg(format));
    once(&mut table.format, "iceberg".into(), "format")
}

fn set_location(table: &mut TableDefinition, text: &str) -> Result<()> {
    once(&mut table.location, Location::from_user(text)?, "location")
}

fn once<T>(slot: &mut Option<T>, value: T, what: &str) -> Result<()> {
    slot.replace(value).map_or(Ok(()), |_| {
        Err(Error::invalid(format!("the {what} is given twice")))
    })
}

/// `(key = value, ...)`. A bare key is a name, so its case does not count; a quoted one is kept.
pub(in crate::sql) fn properties(cursor: &mut Cursor<'_>) -> Result<Properties> {
    let pairs = cursor.list(|cursor| {
        let is_bare = cursor.kind_at(0) == Some(Kind::Word);
        let key = cursor.option_word()?;
        cursor.expect_sign('=')?;
        let key = if is_bare { key.to_lowercase() } else { key };
        Ok((key, cursor.option_word()?))
    })?;
    let mut properties = Properties::new();
    for (key, value) in pairs {
        if properties.insert(key.clone(), value).is_some() {
            return Err(Error::invalid(format!("`{key}` is given twice")));
        }
    }
    Ok(properties)
}

fn column_or_key(cursor: &mut Cursor<'_>, table: &mut TableDefinition) -> Result<Option<Column>> {
    if cursor.word_at(2) == "primary" && cursor.take("constraint") {
        cursor.name()?;
    }
    if !cursor.take("primary key") {
        return column(cursor, table).map(Some);
    }
    let key = cursor.list(Cursor::name)?;
    primary_key(cursor, table, key).map(|()| None)
}

fn column(cursor: &mut Cursor<'_>, table: &mut TableDefinition) -> Result<Column> {
    let mut column = Column::new(cursor.name()?, column_type(cursor)?);
    loop {
        if let Some(comment) = cursor.text_after("comment")? {
            once(&mut column.comment, comment, "comment")?;
        } else if cursor.take("not null") {
            table.not_null.push(column.name.clone());
        } else if cursor.take("primary key") {
            primary_key(cursor, table, vec![column.name.clone()])?;
        } else if let word @ ("default" | "unique" | "check" | "references" | "generated") =
            cursor.word_at(0).as_str()
        {
            return Err(refusal(&format!("{} on a column", word.to_uppercase())));
        } else if !cursor.take("null") {
            return Ok(column);
        }
    }
}

fn primary_key(
    cursor: &mut Cursor<'_>,
    table: &mut TableDefinition,
    key: Vec<String>,
) -> Result<()> {
    // Flink requires these words.
    cursor.take("not enforced");
    if !table.primary_key.is_empty() {
        return Err(Error::invalid("the primary key is given twice"));
    }
    table.primary_key = key;
    Ok(())
}

/// A listed column, a transform of one, or as in Hive a new column with its type.
fn partitioning(
    cursor: &mut Cursor<'_>,
    table: &mut TableDefinition,
    columns: &mut Columns,
) -> Result<Partitioning> {
    match cursor.kind_at(1) {
        Some(Kind::Sign('(' | ',' | ')')) => partition_field(cursor),
        _ => {
            let column = column(cursor, table)?;
            let item = Partitioning::by(&column.name);
            columns.of_partitions.push(column);
            Ok(item)
        }
    }
}

/// A column, or a transform of one.
pub(in crate::sql) fn partition_field(cursor: &mut Cursor<'_>) -> Result<Partitioning> {
    match cursor.kind_at(1) {
        Some(Kind::Sign('(')) => transform(cursor),
        _ => cursor.name().map(Partitioning::by),
    }
}

/// Spark puts the number first, and Trino last.
fn transform(cursor: &mut Cursor<'_>) -> Result<Partitioning> {
    let name = cursor.name()?.to_lowercase();
    let mut column = None;
    let mut argument = None;
    cursor.list(|cursor| match cursor.word_at(0).parse() {
        Ok(number) => cursor
            .name()
            .and_then(|_| once(&mut argument, number, "transform's number")),
        Err(_) => once(&mut column, cursor.name()?, "transform's column"),
    })?;
    let mut item =
        Partitioning::by(column.ok_or_else(|| Error::invalid(format!("`{name}` needs a column")))?);
    item.transform = Some(name);
    item.argument = argument;
    Ok(item)
}
