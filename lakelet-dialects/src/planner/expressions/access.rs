//! Structs, maps and arrays: making them, and taking their parts.

use datafusion::logical_expr::{Operator, lit};
use datafusion::sql::sqlparser::ast::{self, AccessExpr, Ident, Subscript};
use lakelet_core::operators::picks::FIELD;
use lakelet_core::types::{Kind, children, type_name};
use lakelet_core::{Error, Result};

use super::mismatch;
use crate::planner::{Planner, Scope, Value, refusal};

/// In any case, unless the struct has several that differ in nothing else.
pub(crate) fn field(record: Value, name: &str) -> Result<Value> {
    if record.kind() != Kind::Struct {
        let shown = type_name(&record.data_type);
        return Err(Error::invalid(format!("{shown} has no fields, so no `{name}`")).about(name));
    }
    let fields = children(&record.data_type);
    let names = || fields.iter().map(|field| field.name());
    let position = (names().position(|own| own == name))
        .or_else(|| names().position(|own| own.to_lowercase() == name.to_lowercase()))
        .ok_or_else(|| {
            Error::invalid(format!("the struct has no field `{name}`")).suggesting(name, names())
        })?;
    let data_type = fields[position].data_type().clone();
    let expr = FIELD.call_as(&data_type, [record.expr, lit(position as u64)])?;
    Ok(Value::new(expr, data_type))
}

impl Planner<'_> {
    pub(super) fn access(
        &mut self,
        root: &ast::Expr,
        mut steps: &[AccessExpr],
        scope: &Scope,
    ) -> Result<Value> {
        let mut value = match root {
            // The first names may be a table's.
            ast::Expr::Identifier(first) => {
                let mut name = vec![first.clone()];
                while let [AccessExpr::Dot(next), rest @ ..] = steps
                    && let Some(next) = as_name(next)
                {
                    name.push(next.clone());
                    steps = rest;
                }
                self.column(&name, scope)?.value
            }
            other => self.expr(other, scope)?,
        };
        for step in steps {
            value = match step {
                AccessExpr::Dot(name) if let Some(name) = as_name(name) => {
                    self.element(value, Value::literal(name.value.as_str()))?
                }
                AccessExpr::Dot(key @ ast::Expr::Value(_))
                | AccessExpr::Subscript(Subscript::Index { index: key }) => {
                    let key = self.expr(key, scope)?;
                    self.element(value, key)?
                }
                AccessExpr::Subscript(Subscript::Slice {
                    lower_bound: Some(first),
                    upper_bound: Some(last),
                    stride,
                }) => {
                    let mut operands =
                        self.exprs([first, last].into_iter().chain(stride), scope)?;
                    operands.insert(0, value);
                    self.call("array_slice", operands)?
                }
                other => return Err(refusal(format!("`{other}` after a value"))),
            };
        }
        Ok(value)
    }

    fn element(&self, whole: Value, key: Value) -> Result<Value> {
        match (whole.kind(), children(&whole.data_type)) {
            (Kind::Null, _) => Ok(whole),
            (Kind::Struct, _) if let Some(name) = key.as_text() => field(whole, name),
            (Kind::Array, _) if matches!(key.kind(), Kind::Integer | Kind::Null) => {
                self.call("array_element", vec![whole, key])
            }
            (Kind::Map, [keys, _])
                if self.common_of(keys.data_type(), &key.data_type).is_some() =>
            {
                // A number that the keys' type cannot hold exactly is no key.
                let mut sought = self.cast(key.clone(), keys.data_type(), true)?;
                if key.kind().is_number() && key.kind() != sought.kind() {
                    let is_same =
                        Value::boolean(self.compare(sought.clone(), Operator::Eq, key)?);
                    sought = self.call("if", vec![is_same, sought, Value::null()])?;
                }
                let found = self.call("map_extract", vec![whole, sought])?;
                self.call("array_element", vec![found, Value::literal(1_i64)])
            }
            _ => Err(mismatch("a subscript", &[whole, key])),
        }
    }

    /// A field with no name is named by its position, from `c0`.
    pub(super) fn record<'e>(
        &mut self,
        fields: impl Iterator<Item = (Option<&'e Ident>, &'e ast::Expr)>,
        scope: &Scope,
    ) -> Result<Value> {
        let mut arguments = Vec::new();
        for (position, (name, value)) in fields.enumerate() {
            let name = name.map_or(format!("c{position}"), |name| name.value.clone());
            arguments.extend([Value::literal(name.as_str()), self.expr(value, scope)?]);
        }
        self.call("named_struct", arguments)
    }

    /// From a key, its value, the next key and so on.
    pub(super) fn map_of_pairs(&self, parts: Vec<Value>) -> Result<Value> {
        if !parts.len().is_multiple_of(2) {
            return Err(Error::invalid("a map needs a value for each key"));
        }
        let every_other = |first| {
            let elements = parts.iter().skip(first).step_by(2).cloned();
            self.call("make_array", elements.collect())
        };
        self.call("map", vec![every_other(0)?, every_other(1)?])
    }
}

/// The parser takes `user` and `current_date` for calls, even after a dot.
fn as_name(expr: &ast::Expr) -> Option<&Ident> {
    match expr {
        ast::Expr::Identifier(name) => Some(name),
        ast::Expr::Function(call) if call.args == ast::FunctionArguments::None => {
            call.name.0.first()?.as_ident()
        }
        _ => None,
    }
}
