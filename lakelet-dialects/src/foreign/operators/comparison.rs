//! Comparisons, and IN.

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::{Operator, binary_expr};
use lakelet_core::Result;
use lakelet_core::operators::decimals::comparison_type;
use lakelet_core::operators::keys::{COMPARABLE, comparable_type};

use super::casts::convert;
use super::coercion::{common_type, unify};
use super::decimals::as_decimal;
use super::nested;
use crate::conditions::chain;
use crate::foreign::kernel::map_double;
use crate::foreign::rules::{Dialect, Rules};
use crate::foreign::value::{Kind, Value, instant, no_rule};
use crate::functions::calendar::zone_of;

pub(in crate::foreign) fn compare(
    rules: Rules,
    left: &Value,
    operator: Operator,
    right: &Value,
) -> Result<Value> {
    let operands = comparable(rules, left, right)?;
    let [mut left, mut right] =
        operands.ok_or_else(|| no_rule(&operator.to_string(), &[left.clone(), right.clone()]))?;
    if left.kind().is_nested() && rules.is_trino() && operator != Operator::IsNotDistinctFrom {
        return nested::compare_in_trino(&left, operator, &right);
    }
    if left.kind().is_nested() || left.kind() == Kind::Interval {
        [left, right] = [left, right].map(by_bytes);
    }
    if left.kind() == Kind::Float {
        // Arrow orders floats by their bits, with -NaN first and NaN last. Spark has one NaN, which is
        // last. In Trino and Hive it fails every test but `<>`, as it does from the right end.
        let (on_left, on_right) = match operator {
            _ if rules.dialect == Dialect::Spark => (f64::NAN, f64::NAN),
            Operator::IsNotDistinctFrom => (f64::NAN, f64::NAN),
            Operator::Gt | Operator::GtEq => (-f64::NAN, f64::NAN),
            _ => (f64::NAN, -f64::NAN),
        };
        left = canonical(&left, on_left);
        right = canonical(&right, on_right);
    }
    Ok(Value::boolean(binary_expr(left.expr, operator, right.expr)))
}

fn by_bytes(value: Value) -> Value {
    Value::new(
        COMPARABLE.call([value.expr]),
        comparable_type(&value.data_type),
    )
}

/// With one zero and one NaN.
fn canonical(float: &Value, nan: f64) -> Value {
    let name = if nan.is_sign_negative() {
        "nan_first"
    } else {
        "nan_last"
    };
    map_double(name, float, move |x| {
        Some(if x.is_nan() { nan } else { x + 0.0 })
    })
}

fn comparable(rules: Rules, left: &Value, right: &Value) -> Result<Option<[Value; 2]>> {
    let common = match (left.kind(), right.kind()) {
        (Kind::Map, _) | (_, Kind::Map) if !rules.is_trino() => None,
        (Kind::Null, Kind::Null) => Some(DataType::Boolean),
        (Kind::Timestamp, Kind::Timestamp)
            if [left, right]
                .iter()
                .all(|side| zone_of(&side.data_type).is_some()) =>
        {
            return Ok(Some(
                [left, right].map(|side| side.clone().widened(&instant())),
            ));
        }
        // In as many digits as they need.
        (Kind::Decimal, Kind::Decimal | Kind::Integer) | (Kind::Integer, Kind::Decimal) => {
            let sides = [as_decimal(rules, left), as_decimal(rules, right)];
            let common = comparison_type(sides.iter().map(|side| &side.data_type));
            return Ok(common.map(|common| sides.map(|side| side.widened(&common))));
        }
        (Kind::Text, Kind::Text | Kind::Null) | (Kind::Null, Kind::Text) => {
            return Ok(Some(
                [left, right].map(|side| side.clone().widened(&DataType::Utf8)),
            ));
        }
        (Kind::Text, _) => against_text(rules, &right.data_type),
        (_, Kind::Text) => against_text(rules, &left.data_type),
        _ => common_type(rules, &left.data_type, &right.data_type),
    };
    let both = |to| Ok([convert(rules, left, &to)?, convert(rules, right, &to)?]);
    common.map(both).transpose()
}

/// The type in which a string is compared with a value of another.
fn against_text(rules: Rules, other: &DataType) -> Option<DataType> {
    match (rules.dialect, Kind::of(other)) {
        (Dialect::Trino, _) => None,
        (_, Kind::Date | Kind::Timestamp) => Some(other.clone()),
        (Dialect::Hive, kind) => kind.is_number().then_some(DataType::Float64),
        _ if rules.strict => common_type(rules, &DataType::Utf8, other),
        (_, Kind::Decimal) => Some(DataType::Float64),
        (_, Kind::Boolean | Kind::Integer | Kind::Float) => Some(other.clone()),
        _ => None,
    }
}

/// The tested value comes first.
pub(super) fn in_list(rules: Rules, values: &[Value]) -> Result<Value> {
    if rules.is_trino() && values[0].kind().is_nested() {
        let tests = values[1..]
            .iter()
            .map(|other| Ok(compare(rules, &values[0], Operator::Eq, other)?.expr));
        return Ok(Value::boolean(
            chain(Operator::Or, tests.collect::<Result<Vec<_>>>()?).unwrap_or_default(),
        ));
    }
    let mut values = members(rules, values)?.into_iter().map(|value| value.expr);
    let tested = values.next().unwrap_or_default();
    Ok(Value::boolean(tested.in_list(values.collect(), false)))
}

/// The operands of IN, in one type.
pub(in crate::foreign) fn members(rules: Rules, values: &[Value]) -> Result<Vec<Value>> {
    let first = |wanted: fn(Kind) -> bool| values.iter().find(|value| wanted(value.kind()));
    // In Trino a NULL inside one would make the answer unknown.
    if let Some(nested) = first(Kind::is_nested).filter(|_| rules.is_trino()) {
        return Err(no_rule("IN", std::slice::from_ref(nested)));
    }
    // Hive compares these as strings, or not, by version.
    if rules.dialect == Dialect::Hive
        && let Some(text) = first(|kind| kind == Kind::Text)
        && let Some(other) = first(|kind| kind.is_number() || kind == Kind::Timestamp)
    {
        return Err(no_rule("IN", &[text.clone(), other.clone()]));
    }
    let mut values = unify(rules, "IN", values)?;
    for (position, value) in values.iter_mut().enumerate() {
        if value.kind().is_nested() || value.kind() == Kind::Interval {
            *value = by_bytes(value.clone());
        } else if value.kind() == Kind::Float {
            let matches_nothing = position == 0 && rules.is_trino();
            *value = canonical(value, if matches_nothing { -f64::NAN } else { f64::NAN });
        }
    }
    Ok(values)
}
