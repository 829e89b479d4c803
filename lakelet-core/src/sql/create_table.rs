//! Parses CREATE TABLE, in Hive's spelling and in the WITH spelling.

use std::collections::HashSet;

use super::column_type::column_type;
use super::cursor::Cursor;
use super::lexer::Kind;
use super::refusal;
use crate::format::TableDefinition;
use crate::metastore::{Column, Properties};
use crate::storage::Location;
use crate::{Error, Result};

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

#[derive(Debug)]
pub(super) struct CreateTable {
    /// Without the table's name, which the session resolves.
    pub(super) definition: TableDefinition,
    pub(super) external: bool,
    pub(super) if_not_exists: bool,
}

impl CreateTable {
    /// Parses what follows CREATE, and also returns the table's name.
    pub(super) fn parse(cursor: &mut Cursor<'_>) -> Result<(Vec<String>, Self)> {
        let external = cursor.take("external");
        cursor.expect("table")?;
        let if_not_exists = cursor.take("if not exists");
        let name = cursor.dotted_name()?;
        let mut definition = TableDefinition::default();
        if cursor.kind_at(0) == Some(Kind::Sign('(')) {
            definition.columns = cursor.list(column)?;
        }
        while !cursor.at_end() {
            clause(cursor, &mut definition)?;
        }

        let mut seen = HashSet::new();
        let mut columns = definition
            .columns
            .iter()
            .chain(&definition.partition_columns);
        if let Some(repeated) = columns.find(|column| !seen.insert(column.name.to_lowercase())) {
            return Err(Error::invalid(format!(
                "column `{}` is listed twice",
                repeated.name
            )));
        }
        if !external && definition.location.is_none() {
            return Err(refusal("CREATE TABLE without a location")
                .with_help("give the table's folder as `location`"));
        }
        Ok((
            name,
            Self {
                definition,
                external,
                if_not_exists,
            },
        ))
    }
}

fn clause(cursor: &mut Cursor<'_>, table: &mut TableDefinition) -> Result<()> {
    if let Some(comment) = cursor.text_after("comment")? {
        table.properties.insert("comment".into(), comment);
    } else if cursor.take("partitioned by") {
        let columns = cursor.list(|cursor| partition_column(cursor, &mut table.columns))?;
        table.partition_columns.extend(columns);
    } else if cursor.take("row format delimited") {
        while let Some((_, keys)) = DELIMITERS
            .iter()
            .find(|(keywords, _)| cursor.take(keywords))
        {
            let value = cursor.text()?;
            table
                .serde_properties
                .extend(keys.iter().map(|key| ((*key).to_owned(), value.clone())));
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
    } else if let Some(class) = cursor.text_after("stored by")? {
        once(&mut table.storage_handler, class, "storage handler")?;
    } else if let Some(location) = cursor.text_after("location")? {
        once(
            &mut table.location,
            Location::from_user(&location)?,
            "location",
        )?;
    } else if cursor.take("tblproperties") {
        table.properties.extend(properties(cursor)?);
    } else if cursor.take("with") {
        for (key, value) in properties(cursor)? {
            match key.as_str() {
                "format" => once(&mut table.format, value.to_lowercase(), "format")?,
                "location" => once(
                    &mut table.location,
                    Location::from_user(&value)?,
                    "location",
                )?,
                _ => drop(table.properties.insert(key, value)),
            }
        }
    } else {
        return Err(match cursor.word_at(0).as_str() {
            word @ ("as" | "like" | "using" | "options") => {
                refusal(&format!("CREATE TABLE ... {}", word.to_uppercase()))
            }
            word @ ("clustered" | "skewed") => refusal(&format!("{} BY", word.to_uppercase())),
            _ => cursor.expected("a clause such as PARTITIONED BY, STORED AS, LOCATION or WITH"),
        });
    }
    Ok(())
}

fn once<T>(slot: &mut Option<T>, value: T, what: &str) -> Result<()> {
    slot.replace(value).map_or(Ok(()), |_| {
        Err(Error::invalid(format!("the {what} is given twice")))
    })
}

/// `(key = value, ...)`. A bare key is a name, so its case does not count; a quoted one is kept.
pub(super) fn properties(cursor: &mut Cursor<'_>) -> Result<Properties> {
    let pairs = cursor.list(|cursor| {
        let is_bare = cursor.kind_at(0) == Some(Kind::Word);
        let key = cursor.option_word()?;
        cursor.expect_sign('=')?;
        Ok((
            if is_bare { key.to_lowercase() } else { key },
            cursor.option_word()?,
        ))
    })?;
    let mut properties = Properties::new();
    for (key, value) in pairs {
        if properties.insert(key.clone(), value).is_some() {
            return Err(Error::invalid(format!("`{key}` is given twice")));
        }
    }
    Ok(properties)
}

fn column(cursor: &mut Cursor<'_>) -> Result<Column> {
    refuse_constraints(cursor)?;
    let mut column = Column::new(cursor.name()?, column_type(cursor)?);
    refuse_constraints(cursor)?;
    column.comment = cursor.text_after("comment")?;
    Ok(column)
}

fn refuse_constraints(cursor: &mut Cursor<'_>) -> Result<()> {
    let constraint = ["primary key", "not null"]
        .into_iter()
        .find(|keywords| cursor.take(keywords));
    constraint.map_or(Ok(()), |keywords| Err(refusal(&keywords.to_uppercase())))
}

/// A new column with its type, as in Hive, or the name of a listed one, which moves here.
fn partition_column(cursor: &mut Cursor<'_>, listed: &mut Vec<Column>) -> Result<Column> {
    match cursor.kind_at(1) {
        Some(Kind::Sign('(')) => Err(refusal("partitioning by a transform")),
        Some(Kind::Sign(',' | ')')) => {
            let name = cursor.name()?;
            match listed
                .iter()
                .position(|column| column.name.to_lowercase() == name.to_lowercase())
            {
                Some(position) => Ok(listed.remove(position)),
                None => Err(Error::invalid(format!(
                    "partition column `{name}` has no type, and is not in the column list"
                ))),
            }
        }
        _ => column(cursor),
    }
}
