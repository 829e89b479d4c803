//! Fills columns from the fields of CSV and the values of JSON. In CSV a nested value is JSON.

use std::collections::HashSet;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, Field, Fields};
use lakelet_core::{Context, Error, Result};

use super::inference::keeps_digits;
use super::names::{Match, Names};
use super::numbers::Point;
use super::scalars::{self, Scalars, Spelling, is_null, late_misfit, misfit};
use crate::text::json::compact;
use crate::text::json::parser::{self, Kind, Leniency, Value};
use crate::text::nesting::{Nesting, Shape};

/// The columns of a table, or the fields of a struct.
pub(super) struct Record {
    pub(super) names: Names,
    /// `None` for one that is not wanted, unless a table has declared a type that it may not fit.
    pub(super) columns: Vec<Option<Column>>,
    wanted: Vec<usize>,
    is_inferred: bool,
}

impl Record {
    pub(super) fn new(fields: &Fields, wanted: &[usize], spelling: &Spelling) -> Self {
        let columns = fields.iter().enumerate().map(|(position, field)| {
            let is_checked = *field.data_type() != DataType::Utf8 && !spelling.is_inferred;
            (is_checked || wanted.contains(&position)).then(|| Column::new(field, spelling))
        });
        Self {
            names: Names::new(fields),
            columns: columns.collect(),
            wanted: wanted.to_vec(),
            is_inferred: spelling.is_inferred,
        }
    }

    /// Adds an object, or NULLs. False if it has keys, but none that names a column.
    pub(super) fn append(&mut self, object: Option<Value<'_>>) -> Result<bool> {
        let members = object.into_iter().flat_map(Value::members);
        let keys = members.map(|(key, value)| (value.place, key));
        let matches = self.names.matches(keys);
        self.names.refuse_rivals(&matches)?;
        if let Some(object) = object.filter(|_| self.is_inferred) {
            refuse_new_keys(object, &matches)?;
        }
        for (position, column) in self.columns.iter_mut().enumerate() {
            let value =
                (object.zip(matches[position])).map(|(object, found)| object.at(found.place));
            if let Some(column) = column {
                let name = self.names.fields[position].name();
                let appended = column.append_json(value);
                appended.context(|| format!("in `{name}`"))?;
            }
        }
        let is_empty = || object.is_none_or(|object| object.items().next().is_none());
        Ok(matches.iter().any(Option::is_some) || is_empty())
    }

    /// Takes the wanted columns so far.
    pub(super) fn finish(&mut self) -> Result<Vec<ArrayRef>> {
        let mut arrays = Vec::new();
        for column in &mut self.columns {
            arrays.push(column.as_mut().map(Column::finish).transpose()?);
        }
        let wanted = self.wanted.iter().map(|position| arrays[*position].take());
        (wanted.collect::<Option<_>>()).ok_or_else(|| Error::internal("a column is wanted twice"))
    }
}

fn refuse_new_keys(object: Value<'_>, matches: &[Option<Match>]) -> Result<()> {
    if object.members().count() == matches.iter().flatten().count() {
        return Ok(());
    }
    let is_new = |value: &Value<'_>| {
        !matches
            .iter()
            .flatten()
            .any(|found| found.place == value.place)
    };
    let new = object.members().find(|(_, value)| is_new(value));
    let key = new.map(|(key, _)| key).unwrap_or_default();
    Err(Error::invalid(format!(
        "the key `{key:.60}` is not in the first rows, or stands twice in another case"
    ))
    .with_help("look at more rows with sample_mib => 256"))
}

pub(super) struct Column {
    data_type: DataType,
    is_inferred: bool,
    parts: Parts,
}

enum Parts {
    Scalar(Box<dyn Scalars>),
    List(Nesting, Box<Column>),
    Map(Nesting, Box<[Column; 2]>),
    Struct(Nesting, Box<Record>),
}

impl Column {
    fn new(field: &Field, spelling: &Spelling) -> Self {
        let data_type = field.data_type();
        let parts = match Nesting::of(data_type) {
            None => Parts::Scalar(scalars::of_field(field, spelling)),
            Some(nesting) => {
                let fields = nesting.children.clone();
                let child = |position: usize| Self::new(&fields[position], spelling);
                match nesting.shape {
                    Shape::List => Parts::List(nesting, Box::new(child(0))),
                    Shape::Map => Parts::Map(nesting, Box::new([child(0), child(1)])),
                    Shape::Struct => {
                        let all = Vec::from_iter(0..fields.len());
                        Parts::Struct(nesting, Box::new(Record::new(&fields, &all, spelling)))
                    }
                }
            }
        };
        Self {
            data_type: data_type.clone(),
            is_inferred: spelling.is_inferred,
            parts,
        }
    }

    pub(super) fn append_text(&mut self, text: Option<&str>, point: Point) -> Result<()> {
        if let Parts::Scalar(values) = &mut self.parts {
            if !self.is_inferred || self.data_type == DataType::Utf8 {
                return values.append(text, point);
            }
            let text = text.map(str::trim_ascii).filter(|text| !is_null(text));
            let fits = text.is_none_or(|text| keeps_digits(text, &self.data_type))
                && values.append(text, point).is_ok();
            return if fits {
                Ok(())
            } else {
                Err(late_misfit(text.unwrap_or_default(), &self.data_type))
            };
        }
        let Some(text) = text.filter(|text| !text.is_empty()) else {
            return self.append_json(None);
        };
        match parser::parse(text, Leniency::None, &mut Vec::new()) {
            Ok((value, "")) => self.append_json(Some(value)),
            _ => Err(misfit(text, &self.data_type).with_help("write it as JSON")),
        }
    }

    fn append_json(&mut self, value: Option<Value<'_>>) -> Result<()> {
        // Writers that know no NULL put `""` in place of an array, a map or a struct.
        let is_nothing = |value: &Value<'_>| {
            value.kind() == Kind::Null || (self.data_type.is_nested() && value.source() == "\"\"")
        };
        let value = value.filter(|value| !is_nothing(value));
        let text = || value.map(Value::text);
        match (&mut self.parts, value.map(Value::kind)) {
            (Parts::Scalar(_), Some(Kind::Word)) => {
                self.append_text(text().as_deref(), Point::Certain)?
            }
            (Parts::Scalar(_), Some(Kind::Array | Kind::Object)) => {
                self.append_text(value.map(compact).as_deref(), Point::Likely)?
            }
            (Parts::Scalar(_), _) => self.append_text(text().as_deref(), Point::Likely)?,
            (Parts::List(nesting, elements), None | Some(Kind::Array)) => {
                let mut count = 0;
                for item in value.into_iter().flat_map(Value::items) {
                    elements.append_json(Some(item))?;
                    count += 1;
                }
                nesting.close(count, value.is_some());
            }
            (Parts::Map(nesting, entries), None | Some(Kind::Object)) => {
                let [keys, values] = entries.as_mut();
                let mut seen = HashSet::new();
                for (key, member) in value.into_iter().flat_map(Value::members) {
                    if !seen.insert(key.clone()) {
                        return Err(Error::invalid(format!("it has the key `{key:.60}` twice")));
                    }
                    keys.append_text(Some(&key), Point::Likely)?;
                    values.append_json(Some(member))?;
                }
                nesting.close(seen.len(), value.is_some());
            }
            (Parts::Struct(nesting, record), None | Some(Kind::Object)) => {
                record.append(value)?;
                nesting.close(1, value.is_some());
            }
            _ => return Err(misfit(value.map_or("", Value::source), &self.data_type)),
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<ArrayRef> {
        match &mut self.parts {
            Parts::Scalar(values) => Ok(values.finish()),
            Parts::List(nesting, elements) => nesting.finish(vec![elements.finish()?]),
            Parts::Map(nesting, entries) => {
                let [keys, values] = entries.as_mut();
                nesting.finish(vec![keys.finish()?, values.finish()?])
            }
            Parts::Struct(nesting, record) => nesting.finish(record.finish()?),
        }
    }
}
