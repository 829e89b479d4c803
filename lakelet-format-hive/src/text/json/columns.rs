//! Fills columns from JSON values.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, Fields};
use lakelet_core::Result;

use super::parser::{Kind, Value};
use super::{Flavor, Rules};
use crate::text::columns::{TextColumn, scalar_column};
use crate::text::nesting::{Nesting, Shape};

/// The wanted fields of a row, or all those of a struct.
pub(super) struct Record {
    /// Each with its position among all the fields.
    columns: Vec<(usize, Column)>,
    /// For each key that is wanted, the columns that take its value.
    keys: HashMap<String, Vec<usize>>,
    /// Where each column's value is in the object at hand.
    found: Vec<Option<usize>>,
}

impl Record {
    pub(super) fn new(fields: &Fields, wanted: &[usize], rules: &Rules) -> Self {
        let mut keys = HashMap::<_, Vec<_>>::new();
        for (number, position) in wanted.iter().enumerate() {
            let numbered = Some(format!("_col{position}"))
                .filter(|key| rules.flavor == Flavor::Hive && fields.find(key).is_none());
            let named = rules.key_of(fields[*position].name());
            for key in numbered.into_iter().chain([named]) {
                keys.entry(key).or_default().push(number);
            }
        }
        let column =
            |position: &usize| (*position, Column::new(fields[*position].data_type(), rules));
        Self {
            columns: wanted.iter().map(column).collect(),
            keys,
            found: vec![None; wanted.len()],
        }
    }

    /// Takes an object by its keys, an array by position, or else NULLs. `faulty` hears of each
    /// column whose value does not fit.
    pub(super) fn append(
        &mut self,
        value: Option<Value<'_>>,
        rules: &Rules,
        mut faulty: impl FnMut(usize),
    ) {
        if let Some(object) = value.filter(|value| value.kind() == Kind::Object) {
            for (key, member) in object.members() {
                let key = rules.folded(key);
                let undotted = || {
                    self.keys
                        .get(&rules.dots_in_keys.then(|| key.replace('.', "_"))?)
                };
                // Of equal keys, the last counts.
                for number in self.keys.get(&*key).or_else(undotted).into_iter().flatten() {
                    self.found[*number] = Some(member.place);
                }
            }
        }
        for (number, (position, column)) in self.columns.iter_mut().enumerate() {
            let member = value.and_then(|value| match value.kind() {
                Kind::Array => value.items().nth(*position),
                _ => Some(value.at(self.found[number].take()?)),
            });
            if !column.append(member, rules) {
                faulty(number);
            }
        }
    }

    pub(super) fn finish(&mut self) -> Result<Vec<ArrayRef>> {
        (self.columns.iter_mut().map(|(_, column)| column.finish())).collect()
    }
}

enum Column {
    Scalar(DataType, Box<dyn TextColumn>),
    List(Nesting, Box<Column>),
    Map(Nesting, Box<dyn TextColumn>, Box<Column>),
    Struct(Nesting, Record),
}

impl Column {
    fn new(data_type: &DataType, rules: &Rules) -> Self {
        let Some(nesting) = Nesting::of(data_type) else {
            return Self::Scalar(data_type.clone(), scalar_column(data_type, &rules.spelling));
        };
        let children = nesting.children.clone();
        let child = |position: usize| Box::new(Self::new(children[position].data_type(), rules));
        match nesting.shape {
            Shape::List => Self::List(nesting, child(0)),
            Shape::Map => {
                let keys = scalar_column(children[0].data_type(), &rules.spelling);
                Self::Map(nesting, keys, child(1))
            }
            Shape::Struct => {
                let all = Vec::from_iter(0..children.len());
                Self::Struct(nesting, Record::new(&children, &all, rules))
            }
        }
    }

    /// False if the value, or a part of it, does not fit and so became NULL.
    fn append(&mut self, given: Option<Value<'_>>, rules: &Rules) -> bool {
        let given = given.filter(|value| !self.is_null(*value));
        let value = given.filter(|value| self.takes(*value, rules.flavor));
        let mut fits = value.is_some() == given.is_some();
        match self {
            Self::Scalar(_, values) => {
                let text = value.map(|value| text_of(value, rules));
                fits &= values.append(text.as_deref().map(str::as_bytes));
            }
            Self::List(nesting, elements) => {
                let lone = value.filter(|value| value.kind() != Kind::Array);
                let array = value.filter(|_| lone.is_none());
                let items = array.into_iter().flat_map(Value::items).chain(lone);
                let appended = items.map(|item| fits &= elements.append(Some(item), rules));
                nesting.close(appended.count(), value.is_some());
            }
            Self::Map(nesting, keys, values) => {
                let entries = value.map(distinct_members);
                for (key, member) in entries.iter().flatten() {
                    fits &= keys.append(Some(key.as_bytes())) & values.append(Some(*member), rules);
                }
                nesting.close(entries.map_or(0, |entries| entries.len()), value.is_some());
            }
            Self::Struct(nesting, record) => {
                record.append(value, rules, |_| fits = false);
                nesting.close(1, value.is_some());
            }
        }
        fits
    }

    /// Writers that know no NULL put `""` in place of an array, a map or a struct.
    fn is_null(&self, value: Value<'_>) -> bool {
        value.kind() == Kind::Null
            || (!matches!(self, Self::Scalar(..)) && value.source() == "\"\"")
    }

    fn takes(&self, value: Value<'_>, flavor: Flavor) -> bool {
        let kind = value.kind();
        match self {
            Self::Scalar(DataType::Utf8, _) => true,
            Self::Scalar(data_type, _) if flavor == Flavor::Spark => spark_takes(data_type, value),
            Self::Scalar(..) => matches!(kind, Kind::Word | Kind::String),
            Self::List(..) => kind == Kind::Array || flavor == Flavor::OpenX,
            Self::Map(..) => kind == Kind::Object,
            Self::Struct(..) => {
                kind == Kind::Object || (kind == Kind::Array && flavor == Flavor::OpenX)
            }
        }
    }

    fn finish(&mut self) -> Result<ArrayRef> {
        match self {
            Self::Scalar(_, values) => values.finish(),
            Self::List(nesting, elements) => nesting.finish(vec![elements.finish()?]),
            Self::Map(nesting, keys, values) => {
                nesting.finish(vec![keys.finish()?, values.finish()?])
            }
            Self::Struct(nesting, record) => nesting.finish(record.finish()?),
        }
    }
}

/// Spark minds whether a value has quotes.
fn spark_takes(data_type: &DataType, value: Value<'_>) -> bool {
    match (value.kind(), data_type) {
        (Kind::Word, DataType::Date32 | DataType::Binary) => false,
        (Kind::Word, DataType::Timestamp(..)) => !value.source().contains('.'),
        (Kind::Word, _) => true,
        (Kind::String, DataType::Float32 | DataType::Float64) => {
            !value.source().contains(|c: char| c.is_ascii_digit())
        }
        (Kind::String, _) => !data_type.is_integer() && *data_type != DataType::Boolean,
        _ => false,
    }
}

/// In order, with the last of equal keys.
fn distinct_members(object: Value<'_>) -> Vec<(Cow<'_, str>, Value<'_>)> {
    let mut members = Vec::from_iter(object.members());
    let mut seen = HashSet::with_capacity(members.len());
    members.reverse();
    members.retain(|(key, _)| seen.insert(key.clone()));
    members.reverse();
    members
}

/// A string column takes an array or an object as JSON: from Spark as written, and otherwise compact.
fn text_of<'a>(value: Value<'a>, rules: &Rules) -> Cow<'a, str> {
    match value.kind() {
        Kind::Array | Kind::Object if rules.flavor != Flavor::Spark => compact(value).into(),
        _ => value.text(),
    }
}

pub(in crate::text) fn compact(value: Value<'_>) -> String {
    let quoted = |text: Cow<'_, str>| serde_json::Value::from(text).to_string();
    match value.kind() {
        Kind::Array => {
            let items = Vec::from_iter(value.items().map(compact));
            format!("[{}]", items.join(","))
        }
        Kind::Object => {
            let member = |(key, value)| format!("{}:{}", quoted(key), compact(value));
            let members = Vec::from_iter(distinct_members(value).into_iter().map(member));
            format!("{{{}}}", members.join(","))
        }
        Kind::String => quoted(value.text()),
        Kind::Null | Kind::Word => value.source().into(),
    }
}
