//! Parses what follows a table's name in ALTER TABLE, and COMMENT ON.

use lakelet_core::format::{Alteration, ColumnChange};
use lakelet_core::types::declared_field;
use lakelet_core::{Error, Result};

use super::{Alter, Step};
use crate::sql::column_type::column_type;
use crate::sql::create::{partition_field, properties};
use crate::sql::cursor::Cursor;
use crate::sql::refusal;

impl Alter {
    /// `None` if none of these changes comes next.
    pub(in crate::sql) fn parse(cursor: &mut Cursor<'_>) -> Result<Option<Self>> {
        let of_table = |change| vec![Step::Table(change)];
        let steps = if cursor.take("rename to") {
            return cursor.dotted_name().map(|name| Some(Self::Rename(name)));
        } else if cursor.take("add partition field") {
            of_table(Alteration::AddPartitionField(partition_field(cursor)?))
        } else if cursor.take("drop partition field") {
            of_table(Alteration::DropPartitionField(partition_field(cursor)?))
        } else if cursor.take_any(&["add columns", "add column"]) || takes_bare_add(cursor) {
            let is_lenient = cursor.take("if not exists");
            one_or_more(cursor, |cursor| new_column(cursor, is_lenient))?
        } else if cursor.take_any(&["drop columns", "drop column"]) {
            let is_lenient = cursor.take("if exists");
            one_or_more(cursor, |cursor| {
                Ok(Step::column(path(cursor)?, ColumnChange::Drop, is_lenient))
            })?
        } else if cursor.take("rename column") {
            let is_lenient = cursor.take("if exists");
            let path = path(cursor)?;
            cursor.expect("to")?;
            vec![Step::column(
                path,
                ColumnChange::Rename(cursor.name()?),
                is_lenient,
            )]
        } else if cursor.take_any(&["alter column", "alter"]) {
            vec![Step::column(path(cursor)?, column_change(cursor)?, false)]
        } else if cursor.take("set tblproperties") {
            let set = |(key, value)| Step::Table(Alteration::Property(key, Some(value)));
            properties(cursor)?.into_iter().map(set).collect()
        } else if cursor.take("unset tblproperties") {
            cursor.take("if exists");
            cursor.list(|cursor| {
                Ok(Step::Table(Alteration::Property(
                    cursor.option_word()?,
                    None,
                )))
            })?
        } else {
            return Ok(None);
        };
        Ok(Some(Self::Definition(steps)))
    }

    /// Parses what follows COMMENT, and also returns the table's name.
    pub(in crate::sql) fn parse_comment(cursor: &mut Cursor<'_>) -> Result<(Vec<String>, Self)> {
        let is_of_column = cursor.take("on column");
        if !is_of_column && !cursor.take("on table") {
            return Err(refusal("COMMENT on anything but a TABLE or a COLUMN"));
        }
        let mut name = cursor.dotted_name()?;
        cursor.expect("is")?;
        let text = (!cursor.take("null")).then(|| cursor.text()).transpose()?;
        let step = match name.pop_if(|_| is_of_column) {
            Some(_) if name.is_empty() => {
                return Err(Error::syntax("syntax error: expected table.column"));
            }
            Some(column) => Step::column(
                vec![column],
                ColumnChange::Comment(text.unwrap_or_default()),
                false,
            ),
            None => Step::Table(Alteration::Property("comment".into(), text)),
        };
        Ok((name, Self::Definition(vec![step])))
    }
}

/// `ADD c INT`, without the word COLUMN.
fn takes_bare_add(cursor: &mut Cursor<'_>) -> bool {
    let other_things = [
        "partition",
        "if",
        "constraint",
        "primary",
        "foreign",
        "unique",
        "check",
    ];
    !other_things.contains(&cursor.word_at(1).as_str()) && cursor.take("add")
}

fn one_or_more<'a>(
    cursor: &mut Cursor<'a>,
    mut item: impl FnMut(&mut Cursor<'a>) -> Result<Step>,
) -> Result<Vec<Step>> {
    cursor.one_or_more(|cursor| {
        cursor.take_any(&["add column", "drop column"]);
        item(cursor)
    })
}

/// In the case that it was typed in.
fn path(cursor: &mut Cursor<'_>) -> Result<Vec<String>> {
    let mut parts = vec![cursor.name()?];
    while cursor.take_sign('.') {
        parts.push(cursor.name()?);
    }
    Ok(parts)
}

fn new_column(cursor: &mut Cursor<'_>, is_lenient: bool) -> Result<Step> {
    let path = path(cursor)?;
    let field = declared_field(&path[path.len() - 1], &column_type(cursor)?)?;
    cursor.take("null");
    let comment = cursor.text_after("comment")?;
    match cursor.word_at(0).as_str() {
        "not" => Err(Error::unsupported(
            "a new column cannot be NOT NULL, since the old rows have no value for it",
        )),
        word @ ("default" | "first" | "after" | "generated") => {
            Err(refusal(&format!("ADD COLUMN ... {}", word.to_uppercase())))
        }
        _ => Ok(Step::column(
            path,
            ColumnChange::Add(field.with_nullable(true), comment),
            is_lenient,
        )),
    }
}

fn column_change(cursor: &mut Cursor<'_>) -> Result<ColumnChange> {
    if cursor.take_any(&["set data type", "type"]) {
        return declared_field("", &column_type(cursor)?).map(ColumnChange::SetType);
    }
    if cursor.take("drop not null") {
        return Ok(ColumnChange::DropNotNull);
    }
    if cursor.take("set not null") {
        return Err(Error::unsupported(
            "a column cannot be made NOT NULL, since old files may hold NULL",
        ));
    }
    let comment = cursor.text_after("comment")?.map(ColumnChange::Comment);
    comment.ok_or_else(|| cursor.expected("TYPE, DROP NOT NULL or COMMENT"))
}
