//! The operators between two values, and before one.

use datafusion::arrow::datatypes::{DataType, IntervalMonthDayNano};
use datafusion::common::ScalarValue;
use datafusion::common::utils::list_ndims;
use datafusion::logical_expr::{Operator, binary_expr, lit};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, UnaryOperator};
use lakelet_core::Result;
use lakelet_core::operators::arithmetic::{NEGATE, of_sign};
use lakelet_core::operators::calendar::{ELAPSED, INTERVAL, SCALE, SHIFT, TIME, TIMESTAMP};
use lakelet_core::operators::decimals::{decimal_type, digits};
use lakelet_core::types::Kind;

use super::coercion::with_literals_coerced;
use super::comparison::comparison_of;
use super::mismatch;
use crate::conditions::negated;
use crate::planner::{Planner, Scope, Value, exprs_of, refusal};

/// A product with more places than this gives some up, where it would have over 38 digits.
const MOST_EXACT_PLACES: i32 = 20;

impl Planner<'_> {
    pub(super) fn binary(&self, left: Value, sign: &BinaryOperator, right: Value) -> Result<Value> {
        use BinaryOperator as Op;
        let test = match sign {
            _ if let Some(operator) = comparison_of(sign) => self.compare(left, operator, right)?,
            Op::Plus => return self.arithmetic(left, Operator::Plus, right),
            Op::Minus => return self.arithmetic(left, Operator::Minus, right),
            Op::Multiply => return self.arithmetic(left, Operator::Multiply, right),
            Op::Divide => return self.arithmetic(left, Operator::Divide, right),
            Op::Modulo => return self.arithmetic(left, Operator::Modulo, right),
            Op::DuckIntegerDivide | Op::MyIntegerDivide => {
                return self.of_integers(left, Operator::Divide, right);
            }
            Op::BitwiseAnd => return self.of_integers(left, Operator::BitwiseAnd, right),
            Op::BitwiseOr => return self.of_integers(left, Operator::BitwiseOr, right),
            Op::BitwiseXor | Op::PGBitwiseXor | Op::Xor => {
                return self.of_integers(left, Operator::BitwiseXor, right);
            }
            Op::PGBitwiseShiftLeft => {
                return self.of_integers(left, Operator::BitwiseShiftLeft, right);
            }
            Op::PGBitwiseShiftRight => {
                return self.of_integers(left, Operator::BitwiseShiftRight, right);
            }
            Op::StringConcat => return self.concatenated(left, right),
            Op::AtArrow => return self.call("array_has_all", vec![left, right]),
            Op::ArrowAt => return self.call("array_has_all", vec![right, left]),
            Op::PGRegexMatch => self.matches_whole(left, Operator::RegexMatch, right)?,
            Op::PGRegexIMatch => self.matches_whole(left, Operator::RegexIMatch, right)?,
            Op::PGRegexNotMatch => self.matches_whole(left, Operator::RegexNotMatch, right)?,
            Op::PGRegexNotIMatch => self.matches_whole(left, Operator::RegexNotIMatch, right)?,
            Op::PGLikeMatch => self.like(left, right, None, false)?,
            Op::PGILikeMatch => self.like(left, right, None, true)?,
            Op::PGNotLikeMatch => negated(self.like(left, right, None, false)?),
            Op::PGNotILikeMatch => negated(self.like(left, right, None, true)?),
            other => return Err(refusal(format!("the operator {other}"))),
        };
        Ok(Value::boolean(test))
    }

    pub(super) fn prefixed(
        &mut self,
        sign: UnaryOperator,
        operand: &ast::Expr,
        scope: &Scope,
    ) -> Result<Value> {
        if let (UnaryOperator::Minus, ast::Expr::Value(literal)) = (sign, operand)
            && let ast::Value::Number(digits, _) = &literal.value
        {
            return self.number(&format!("-{digits}"));
        }
        let value = self.expr(operand, scope)?;
        match (sign, value.kind()) {
            (UnaryOperator::Plus, kind)
                if kind.is_number() || matches!(kind, Kind::Null | Kind::Interval) =>
            {
                Ok(value)
            }
            (UnaryOperator::Minus, _) => self.negative(value),
            (UnaryOperator::BitwiseNot, _) => {
                self.of_integers(value, Operator::BitwiseXor, Value::literal(-1_i8))
            }
            _ => Err(mismatch(format!("`{sign}`"), &[value])),
        }
    }

    fn negative(&self, value: Value) -> Result<Value> {
        match value.kind() {
            Kind::Integer | Kind::Null => {
                self.of_numbers(Value::literal(0_i8), Operator::Minus, value)
            }
            Kind::Decimal => Ok(Value::new(NEGATE.call([value.expr]), value.data_type)),
            Kind::Float => Ok(Value::new(-value.expr, value.data_type)),
            Kind::Interval => self.scaled(value, Value::literal(-1.0)),
            _ => Err(mismatch("`-`", &[value])),
        }
    }

    pub(super) fn arithmetic(&self, left: Value, sign: Operator, right: Value) -> Result<Value> {
        use Kind::*;
        use Operator::{Divide, Minus, Multiply, Plus};
        match (left.kind(), sign, right.kind()) {
            (Null | Integer | Decimal | Float, _, Null | Integer | Decimal | Float)
            | (Text, _, Integer | Decimal | Float)
            | (Integer | Decimal | Float, _, Text) => self.of_numbers(left, sign, right),
            (Date, Plus | Minus, Integer) => {
                let count = match sign {
                    Minus => self.negative(right)?,
                    _ => right,
                };
                let shifted = SHIFT.call([left.expr, self.days(count)?.expr]);
                Ok(Value::new(shifted, left.data_type))
            }
            (Date, Minus, Date) => {
                let days = |date| self.convert(date, &DataType::Int64);
                self.of_numbers(days(left)?, Minus, days(right)?)
            }
            (Date, Plus, Time) => {
                let midnight = Value::literal(ScalarValue::new_zero(&TIME)?);
                let start = self.convert(left, &TIMESTAMP)?;
                self.shifted(start, self.arithmetic(right, Minus, midnight)?)
            }
            (Date | Timestamp, Minus, Date | Timestamp) | (Time, Minus, Time) => {
                let both = self.unify("`-`", vec![left, right])?;
                Ok(Value::new(ELAPSED.call(exprs_of(both)), INTERVAL))
            }
            (Date | Time | Timestamp | Interval | Text | Null, Plus, Interval)
            | (Date | Time | Timestamp | Interval, Plus | Minus, Null) => self.shifted(left, right),
            (Date | Time | Timestamp | Interval | Text | Null, Minus, Interval) => {
                self.shifted(left, self.negative(right)?)
            }
            (Interval, Multiply | Divide, Integer | Decimal | Float | Null) => match sign {
                Multiply => self.scaled(left, right),
                _ => self.scaled(left, self.of_numbers(Value::literal(1.0), Divide, right)?),
            },
            (Interval | Null, Plus, Date | Time | Timestamp)
            | (Integer | Time, Plus, Date)
            | (Integer | Decimal | Float | Null, Multiply, Interval) => {
                self.arithmetic(right, sign, left)
            }
            (Null, Minus, Date | Time | Timestamp) => {
                self.arithmetic(self.convert(left, &right.data_type)?, sign, right)
            }
            _ => Err(mismatch(format!("`{sign}`"), &[left, right])),
        }
    }

    fn of_numbers(&self, left: Value, sign: Operator, right: Value) -> Result<Value> {
        let mut sides = with_literals_coerced(vec![left, right]);
        let common = match self.common_type(&format!("`{sign}`"), &sides)? {
            DataType::Null => DataType::Int64,
            common => common,
        };
        let mut result = common.clone();
        for side in &mut sides {
            let own = digits(&side.data_type).filter(|_| common.is_decimal());
            let to = own.map_or_else(|| common.clone(), decimal_type);
            *side = self.convert(std::mem::replace(side, Value::null()), &to)?;
        }
        if common.is_decimal()
            && let Some(left) = digits(&sides[0].data_type)
            && let Some(right) = digits(&sides[1].data_type)
        {
            result = decimal_type(digits_of_result(left, sign, right));
        }
        let expr = if result.is_floating() {
            binary_expr(sides.remove(0).expr, sign, sides.remove(0).expr)
        } else {
            of_sign(sign).call_as(&result, exprs_of(sides))?
        };
        Ok(Value::new(expr, result))
    }

    fn of_integers(&self, left: Value, sign: Operator, right: Value) -> Result<Value> {
        let sides = [left, right];
        let is_integer = |side: &Value| matches!(side.kind(), Kind::Integer | Kind::Null);
        if !sides.iter().all(is_integer) {
            return Err(mismatch(format!("`{sign}` of integers"), &sides));
        }
        let common = Some(self.common_type("", &sides)?)
            .filter(DataType::is_integer)
            .unwrap_or(DataType::Int64);
        let [left, right] = sides.map(|side| self.convert(side, &common));
        if sign == Operator::Divide {
            return self.of_numbers(left?, sign, right?);
        }
        let expr = binary_expr(left?.expr, sign, right?.expr);
        Ok(Value::new(expr, common))
    }

    /// A date stays one only if the interval is known to have no time in it.
    fn shifted(&self, time: Value, interval: Value) -> Result<Value> {
        let interval = self.convert(interval, &INTERVAL)?;
        let is_in_days = || match self.constant(&interval) {
            Some(ScalarValue::IntervalMonthDayNano(length)) => {
                length.unwrap_or_default().nanoseconds == 0
            }
            _ => false,
        };
        let time = match time.kind() {
            Kind::Date if is_in_days() => time,
            Kind::Date | Kind::Text | Kind::Null => self.convert(time, &TIMESTAMP)?,
            Kind::Interval => self.convert(time, &INTERVAL)?,
            Kind::Timestamp if is_coarse(&time.data_type) => {
                let fine = self.common_of(&time.data_type, &TIMESTAMP);
                self.convert(time.clone(), &fine.unwrap_or(time.data_type))?
            }
            _ => time,
        };
        let shifted = SHIFT.call([time.expr, interval.expr]);
        Ok(Value::new(shifted, time.data_type))
    }

    pub(super) fn scaled(&self, interval: Value, factor: Value) -> Result<Value> {
        let interval = self.convert(interval, &INTERVAL)?.expr;
        let factor = self.convert(factor, &DataType::Float64)?.expr;
        Ok(Value::new(SCALE.call([interval, factor]), INTERVAL))
    }

    pub(in crate::planner) fn days(&self, count: Value) -> Result<Value> {
        let day = ScalarValue::IntervalMonthDayNano(Some(IntervalMonthDayNano::new(0, 1, 0)));
        self.scaled(Value::new(lit(day), INTERVAL), count)
    }

    fn concatenated(&self, left: Value, right: Value) -> Result<Value> {
        let depths = [&left, &right].map(|side| list_ndims(&side.data_type));
        let kinds = [left.kind(), right.kind()];
        let to = match depths {
            [0, 0] if kinds.contains(&Kind::Binary) && !kinds.contains(&Kind::Text) => {
                DataType::Binary
            }
            [0, 0] => DataType::Utf8View,
            [one, other] if one == other => return self.call("array_concat", vec![left, right]),
            [one, other] if one > other => return self.call("array_append", vec![left, right]),
            _ => return self.call("array_prepend", vec![left, right]),
        };
        let left = self.convert(left, &to)?.expr;
        let right = self.convert(right, &to)?.expr;
        Ok(Value::new(
            binary_expr(left, Operator::StringConcat, right),
            to,
        ))
    }
}

fn is_coarse(timestamp: &DataType) -> bool {
    use datafusion::arrow::datatypes::TimeUnit::{Millisecond, Second};
    matches!(timestamp, DataType::Timestamp(Second | Millisecond, _))
}

/// The precision and scale of a decimal result. Only a quotient, and a product with very many
/// places, is rounded: to make room for its whole digits, but never to under six places.
fn digits_of_result((p1, s1): (i32, i32), sign: Operator, (p2, s2): (i32, i32)) -> (i32, i32) {
    let rounded = |whole: i32, scale: i32| (whole + scale, scale.min((38 - whole).max(6)));
    let w1 = p1 - s1;
    let w2 = p2 - s2;
    let scale = s1.max(s2);
    match sign {
        Operator::Multiply if s1 + s2 <= MOST_EXACT_PLACES => (p1 + p2 + 1, s1 + s2),
        Operator::Multiply => rounded(w1 + w2 + 1, s1 + s2),
        Operator::Divide => rounded(w1 + s2, (s1 + p2 + 1).max(6)),
        Operator::Modulo => (w1.min(w2) + scale, scale),
        _ => (w1.max(w2) + scale + 1, scale),
    }
}
