//! Evaluates the `Expression` of `GetPartitions`, with the traps that Glue is known to have.

use std::cmp::Ordering;

use datafusion::sql::sqlparser::ast::{BinaryOperator as Operator, Expr};
use datafusion::sql::sqlparser::dialect::MySqlDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use serde_json::Value;

use super::catalog::Outcome;

const BAD_INPUT: &str = "InvalidInputException";
const BAD_VALUE: &str = "InvalidStateException";
const KEYWORDS: [&str; 5] = ["key", "order", "group", "index", "end"];

pub struct Expression(Expr);

impl Expression {
    pub fn parse(text: &str) -> Outcome<Self> {
        assert!(text.len() <= 2048, "the expression is too long");
        // A dialect in which a backslash escapes, so that a stray one does harm.
        let parser = Parser::new(&MySqlDialect {}).try_with_sql(text);
        let mut parser = parser.map_err(|_| BAD_INPUT)?;
        let parsed = parser.parse_expr().map_err(|_| BAD_INPUT)?;
        match parser.peek_token().token {
            Token::EOF => Ok(Self(parsed)),
            _ => Err(BAD_INPUT),
        }
    }

    pub fn matches(&self, keys: &Value, values: &Value) -> Outcome<bool> {
        holds(&self.0, keys, values)
    }
}

fn holds(expr: &Expr, keys: &Value, values: &Value) -> Outcome<bool> {
    let holds = |part: &Expr| holds(part, keys, values);
    match expr {
        Expr::Nested(inner) => holds(inner),
        Expr::BinaryOp { left, op, right } => {
            let order = || compare(left, right, keys, values);
            match op {
                Operator::And => Ok(holds(left)? & holds(right)?),
                Operator::Or => Ok(holds(left)? | holds(right)?),
                Operator::Eq => order().map(Ordering::is_eq),
                Operator::GtEq => order().map(Ordering::is_ge),
                Operator::LtEq => order().map(Ordering::is_le),
                _ => Err(BAD_INPUT),
            }
        }
        _ => Err(BAD_INPUT),
    }
}

fn compare(key: &Expr, literal: &Expr, keys: &Value, values: &Value) -> Outcome<Ordering> {
    let name = key.to_string();
    let mut all = keys.as_array().into_iter().flatten();
    let position = all.position(|key| key["Name"] == name.as_str());
    let position = position.filter(|_| !KEYWORDS.contains(&name.as_str()));
    let position = position.ok_or(BAD_INPUT)?;
    let stored = values[position].as_str().unwrap();
    let quoted = match literal {
        Expr::Value(literal) => literal.value.clone().into_string(),
        _ => None,
    };
    let numbers = |text: &str| -> Outcome<Vec<i64>> {
        let parts = text
            .split('-')
            .map(|part| part.parse().map_err(|_| BAD_VALUE));
        parts.collect()
    };
    match (keys[position]["Type"].as_str().unwrap(), quoted) {
        // As Java orders strings.
        ("string", Some(text)) => Ok(stored.encode_utf16().cmp(text.encode_utf16())),
        ("date", Some(text)) => Ok(numbers(stored)?.cmp(&numbers(&text)?)),
        ("int" | "bigint", None) => {
            let number: i64 = literal.to_string().parse().map_err(|_| BAD_INPUT)?;
            Ok(stored.parse::<i64>().map_err(|_| BAD_VALUE)?.cmp(&number))
        }
        _ => Err(BAD_INPUT),
    }
}
