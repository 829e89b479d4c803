//! The columns that several files have together, and those that their folders give.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Fields};
use datafusion::common::ScalarValue;
use lakelet_core::format::is_wider_type;
use lakelet_core::types::{rewrite, type_name};
use lakelet_core::{Error, Result};

const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

/// Without what only says how a file stores it.
pub(super) fn plain(stored: &Field) -> Field {
    rewrite(stored, &mut |field| {
        let data_type = match field.data_type() {
            DataType::Dictionary(_, values) => values,
            other => other,
        };
        let data_type = match data_type {
            DataType::LargeUtf8 | DataType::Utf8View => DataType::Utf8,
            DataType::LargeBinary | DataType::BinaryView => DataType::Binary,
            DataType::LargeList(element) | DataType::FixedSizeList(element, _) => {
                DataType::List(Arc::clone(element))
            }
            other => other.clone(),
        };
        Field::new(field.name(), data_type, field.is_nullable())
    })
}

/// By name, whatever its case. Each has the wider of its types.
pub(super) fn united(known: &[FieldRef], more: &[FieldRef]) -> Result<Fields> {
    let mut all = Vec::from_iter(known.iter().map(|field| field.as_ref().clone()));
    for field in more {
        let name = field.name().to_lowercase();
        match all[..known.len()]
            .iter_mut()
            .find(|other| other.name().to_lowercase() == name)
        {
            Some(same) => same.set_data_type(wider(same, field)?),
            None => all.push(field.as_ref().clone()),
        }
    }
    Ok(all
        .into_iter()
        .map(|field| field.with_nullable(true))
        .collect())
}

fn wider(known: &Field, other: &Field) -> Result<DataType> {
    use DataType::{List, Null, Struct};
    Ok(match (known.data_type(), other.data_type()) {
        (known, other) if known == other => known.clone(),
        (Null, only) | (only, Null) => only.clone(),
        (Struct(known), Struct(other)) => Struct(united(known, other)?),
        (List(known), List(other)) => List(Arc::new(Field::new(
            known.name(),
            wider(known, other)?,
            true,
        ))),
        (_, wider) if is_wider_type(known, other) => wider.clone(),
        (wider, _) if is_wider_type(other, known) => wider.clone(),
        (first, second) => {
            let (name, first, second) = (known.name(), type_name(first), type_name(second));
            return Err(Error::invalid(format!(
                "`{name}` is {second} here, and {first} in the files before"
            )));
        }
    })
}

/// What one key's folders say, as whole numbers or dates if those would be written just so.
pub(super) fn of_folders(texts: &[Option<&str>]) -> Vec<ScalarValue> {
    let texts = Vec::from_iter(texts.iter().map(|text| {
        ScalarValue::Utf8(
            text.filter(|text| *text != NULL_PARTITION)
                .map(str::to_owned),
        )
    }));
    let all_as = |data_type: &DataType| {
        let exactly = |text: &ScalarValue| {
            text.cast_to(data_type)
                .ok()
                .filter(|value| value.to_string() == text.to_string())
        };
        texts.iter().map(exactly).collect::<Option<Vec<_>>>()
    };
    [DataType::Int64, DataType::Date32]
        .iter()
        .find_map(all_as)
        .unwrap_or(texts)
}
