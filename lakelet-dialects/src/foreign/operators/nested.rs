//! Casts and comparisons of arrays, maps and structs, part by part.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, ListArray, MapArray, RecordBatch, StructArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::execution::context::ExecutionProps;
use datafusion::logical_expr::{Operator, ident};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use lakelet_core::{Error, Result};

use crate::foreign::datum::{Datum, array_from, datums_of};
use crate::foreign::kernel::kernel;
use crate::foreign::value::{Kind, Value, children, no_rule};

/// `convert` takes each part. Fields go by position.
pub(super) fn converted(
    name: String,
    whole: &Value,
    to: &DataType,
    convert: impl Fn(&Value, &DataType) -> Result<Value>,
) -> Result<Value> {
    let compile = |(from, to): (&Arc<Field>, &Arc<Field>)| {
        let schema = DFSchema::try_from(Schema::new(vec![Field::new(
            "part",
            from.data_type().clone(),
            true,
        )]))?;
        let part = convert(
            &Value::new(ident("part"), from.data_type().clone()),
            to.data_type(),
        )?;
        let part = part
            .expr
            .rewrite(&mut TypeCoercionRewriter::new(&schema))?
            .data;
        Ok::<_, Error>(create_physical_expr(
            &part,
            &schema,
            &ExecutionProps::new(),
        )?)
    };
    let steps = children(&whole.data_type)
        .iter()
        .zip(children(to))
        .map(compile)
        .collect::<Result<Vec<_>>>()?;
    let result = to.clone();
    Ok(kernel(name, to.clone(), [whole], move |arrays| {
        // A copy has no part that is out of sight, on which a cast could fail.
        let visible = array_from(&datums_of(&arrays[0])?, arrays[0].data_type())?;
        with_parts_converted(&visible, &result, &steps)
    }))
}

fn with_parts_converted(
    whole: &ArrayRef,
    to: &DataType,
    steps: &[Arc<dyn PhysicalExpr>],
) -> Result<ArrayRef> {
    let convert = |parts: &[ArrayRef]| {
        let each = parts
            .iter()
            .zip(steps)
            .zip(children(to))
            .map(|((part, step), field)| {
                let batch =
                    RecordBatch::try_from_iter_with_nullable([("part", Arc::clone(part), true)])?;
                Ok(cast(
                    &step.evaluate(&batch)?.into_array(part.len())?,
                    field.data_type(),
                )?)
            });
        each.collect::<Result<Vec<_>>>()
    };
    let nulls = whole.nulls().cloned();
    Ok(match to {
        DataType::List(element) => {
            let lists = whole.as_list::<i32>();
            let elements = convert(std::slice::from_ref(lists.values()))?.swap_remove(0);
            Arc::new(ListArray::try_new(
                Arc::clone(element),
                lists.offsets().clone(),
                elements,
                nulls,
            )?)
        }
        DataType::Map(entry, _) => {
            let maps = whole.as_map();
            let entries = StructArray::try_new(
                children(to).into(),
                convert(maps.entries().columns())?,
                None,
            )?;
            let maps: ArrayRef = Arc::new(MapArray::try_new(
                Arc::clone(entry),
                maps.offsets().clone(),
                entries,
                nulls,
                false,
            )?);
            // Two keys may have become one.
            array_from(&datums_of(&maps)?, to)?
        }
        _ => Arc::new(StructArray::try_new(
            children(to).into(),
            convert(whole.as_struct().columns())?,
            nulls,
        )?),
    })
}

/// A NULL inside makes equality unknown, and order an error.
pub(super) fn compare_in_trino(left: &Value, operator: Operator, right: &Value) -> Result<Value> {
    fn has_map(data_type: &DataType) -> bool {
        Kind::of(data_type) == Kind::Map
            || children(data_type)
                .iter()
                .any(|part| has_map(part.data_type()))
    }
    if has_map(&left.data_type) {
        return Err(no_rule(
            &operator.to_string(),
            &[left.clone(), right.clone()],
        ));
    }
    Ok(kernel(
        format!("trino_nested_{operator:?}"),
        DataType::Boolean,
        [left, right],
        move |arrays| {
            let pairs = datums_of(&arrays[0])?
                .into_iter()
                .zip(datums_of(&arrays[1])?);
            let answers = pairs.map(|(one, other)| {
                Ok(Datum::from(match operator {
                    Operator::Eq => are_equal(&one, &other),
                    Operator::NotEq => are_equal(&one, &other).map(|equal| !equal),
                    _ if one.is_null() || other.is_null() => None,
                    _ if one.has_null() || other.has_null() => {
                        return Err(Error::invalid("values with a NULL inside have no order"));
                    }
                    Operator::Lt => Some(one < other),
                    Operator::LtEq => Some(one <= other),
                    Operator::Gt => Some(one > other),
                    _ => Some(one >= other),
                }))
            });
            array_from(&answers.collect::<Result<Vec<_>>>()?, &DataType::Boolean)
        },
    ))
}

fn are_equal(one: &Datum, other: &Datum) -> Option<bool> {
    match (one, other) {
        (Datum::Null, _) | (_, Datum::Null) => None,
        (Datum::Float(one), Datum::Float(other)) => Some(one.0 == other.0),
        (Datum::List(one), Datum::List(other)) if one.len() == other.len() => {
            let parts = Vec::from_iter(
                one.iter()
                    .zip(other)
                    .map(|(one, other)| are_equal(one, other)),
            );
            if parts.contains(&Some(false)) {
                Some(false)
            } else {
                parts.iter().all(Option::is_some).then_some(true)
            }
        }
        _ => Some(one == other),
    }
}
