//! Calls of functions by name.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::utils::list_ndims;
use datafusion::logical_expr::type_coercion::functions::{UDFCoercionExt, fields_with_udf};
use datafusion::logical_expr::{ReturnFieldArgs, Signature, ident};
use datafusion::sql::sqlparser::ast::{
    self, Function, FunctionArg, FunctionArgExpr, FunctionArguments,
};
use lakelet_core::types::{Kind, children};
use lakelet_core::{Error, Result};

use super::comparison::{comparable, unpadded};
use super::mismatch;
use crate::functions;
use crate::planner::select_list::element_of;
use crate::planner::{Planner, Role, Scope, Value, exprs_of, refusal, refuse_if};

/// Functions whose arguments take one type.
const OF_ONE_TYPE: [&str; 11] = [
    "array_concat",
    "array_except",
    "array_has_all",
    "array_has_any",
    "array_intersect",
    "array_union",
    "arrays_overlap",
    "greatest",
    "least",
    "list_intersect",
    "make_array",
];

/// Functions of an array, at a position, and of values like its elements, at others.
const OF_ELEMENTS: [(&str, usize, &[usize]); 13] = [
    ("array_append", 0, &[1]),
    ("array_has", 0, &[1]),
    ("array_position", 0, &[1]),
    ("array_positions", 0, &[1]),
    ("array_prepend", 1, &[0]),
    ("array_remove", 0, &[1]),
    ("array_remove_all", 0, &[1]),
    ("array_remove_n", 0, &[1]),
    ("array_replace", 0, &[1, 2]),
    ("array_replace_all", 0, &[1, 2]),
    ("array_replace_n", 0, &[1, 2]),
    ("contains", 0, &[1]),
    ("list_remove", 0, &[1]),
];

/// The argument, if the expression is a plain call of this function with one.
pub(in crate::planner) fn only_argument<'e>(
    expr: &'e ast::Expr,
    name: &str,
) -> Option<&'e ast::Expr> {
    if let ast::Expr::Function(call) = expr
        && name_of(call) == name
        && !has_clauses(call)
        && let FunctionArguments::List(list) = &call.args
        && let [FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))] = list.args.as_slice()
    {
        return Some(argument);
    }
    None
}

fn name_of(call: &Function) -> String {
    match call.name.0.as_slice() {
        [part] if let Some(name) = part.as_ident() => name.value.clone(),
        _ => call.name.to_string(),
    }
}

/// Those that only an aggregate or a window function takes.
pub(super) fn has_clauses(call: &Function) -> bool {
    call.over.is_some()
        || call.filter.is_some()
        || call.null_treatment.is_some()
        || !call.within_group.is_empty()
        || matches!(&call.args, FunctionArguments::List(list) if list.duplicate_treatment.is_some() || !list.clauses.is_empty())
}

/// If so, an unsigned result is one of the arguments' values rather than a count.
pub(super) fn has_unsigned(arguments: &[Value]) -> bool {
    fn within(data_type: &DataType) -> bool {
        data_type.is_unsigned_integer()
            || children(data_type)
                .iter()
                .any(|child| within(child.data_type()))
    }
    arguments.iter().any(|value| within(&value.data_type))
}

impl Planner<'_> {
    pub(super) fn function(&mut self, call: &Function, scope: &Scope) -> Result<Value> {
        let name = name_of(call);
        let state = self.around.state;
        let has_parameters = call.parameters != FunctionArguments::None;
        refuse_if(has_parameters, "a second list of arguments")?;
        let takes_query = matches!(call.args, FunctionArguments::Subquery(_));
        refuse_if(takes_query, "a query as the arguments of a function")?;
        let is_own_aggregate = self.around.dialect.is_none()
            && state.aggregate_functions().contains_key(&name)
            && !state.scalar_functions().contains_key(&name);
        let is_aggregate = is_own_aggregate
            || self
                .providers(&name)
                .any(|dialect| dialect.role(&name) == Some(Role::Aggregate));
        if let Some(value) = self.with_lambdas(&name, call, scope)? {
            return Ok(value);
        }
        if is_aggregate || has_clauses(call) {
            return self.aggregate_call(&name, call, scope);
        }
        let scalar = state.scalar_functions().get(&name);
        let is_known = self
            .around
            .dialect
            .map_or(scalar.is_some(), |dialect| dialect.role(&name).is_some());
        if call.args == FunctionArguments::None && !is_known {
            // The parser takes `user` and `t.user` for calls.
            let parts = call
                .name
                .0
                .iter()
                .filter_map(|part| part.as_ident().cloned());
            return Ok(self.column(&Vec::from_iter(parts), scope)?.value);
        }
        let mut arguments = self.arguments(
            &name,
            call,
            scalar.map(|function| function.signature()),
            scope,
        )?;
        let are_arrays =
            arguments.len() == 2 && arguments.iter().all(|value| value.kind() == Kind::Array);
        let has = |kind| arguments.iter().any(|value| value.kind() == kind);
        match (self.around.dialect, name.as_str()) {
            // The engine's own, which no name in a query can spell.
            _ if name.starts_with("Assign") => self.call(&name, arguments),
            (Some(dialect), _) => dialect.operation(&name, &arguments, state),
            (None, "unnest") if arguments.len() == 1 => element_of(arguments.swap_remove(0)),
            (None, "map") if !are_arrays => self.map_of_pairs(arguments),
            (None, "concat") if has(Kind::Array) && !has(Kind::Text) => {
                self.call("array_concat", arguments)
            }
            (None, "make_map") => self.map_of_pairs(arguments),
            _ if self.providers(&name).next().is_some() => self.provided(&name, |dialect| {
                dialect.operation(&name, &unpadded(arguments.clone()), state)
            }),
            _ => self.call(&name, arguments),
        }
    }

    /// In the order of the function's parameters. That of `count(*)` is 1.
    pub(in crate::planner) fn arguments(
        &mut self,
        name: &str,
        call: &Function,
        signature: Option<&Signature>,
        scope: &Scope,
    ) -> Result<Vec<Value>> {
        let written = match &call.args {
            FunctionArguments::List(list) => list.args.as_slice(),
            _ => &[],
        };
        let parameters = signature.and_then(|signature| signature.parameter_names.as_deref());
        let parameters = parameters.unwrap_or_default();
        let mut arguments = Vec::new();
        for (position, argument) in written.iter().enumerate() {
            arguments.push(match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => {
                    (position, self.expr(value, scope)?)
                }
                FunctionArg::Unnamed(FunctionArgExpr::Wildcard) if name == "count" => {
                    (position, Value::literal(1_i64))
                }
                FunctionArg::Named {
                    name: given,
                    arg: FunctionArgExpr::Expr(value),
                    ..
                } => {
                    let position = parameters
                        .iter()
                        .position(|parameter| parameter.eq_ignore_ascii_case(&given.value))
                        .ok_or_else(|| {
                            Error::invalid(format!("function `{name}` has no parameter `{given}`"))
                                .suggesting(&given.value, parameters)
                        })?;
                    (position, self.expr(value, scope)?)
                }
                other => return Err(refusal(format!("`{other}` as an argument of `{name}`"))),
            });
        }
        arguments.sort_by_key(|(position, _)| *position);
        let (positions, values): (Vec<_>, Vec<_>) = arguments.into_iter().unzip();
        if !positions.into_iter().eq(0..values.len()) {
            let message = format!("a call of `{name}` leaves a parameter out, or gives it twice");
            return Err(Error::invalid(message));
        }
        Ok(values)
    }

    pub(super) fn call_on<'e>(
        &mut self,
        name: &str,
        arguments: impl IntoIterator<Item = &'e ast::Expr>,
        scope: &Scope,
    ) -> Result<Value> {
        let arguments = self.exprs(arguments, scope)?;
        self.call(name, arguments)
    }

    /// Of a scalar function.
    pub(in crate::planner) fn call(&self, name: &str, arguments: Vec<Value>) -> Result<Value> {
        if let Some(choice) = self.choice(name, &arguments) {
            return choice;
        }
        let known = self.around.state.scalar_functions();
        let function = known.get(name).ok_or_else(|| self.missing_function(name))?;
        let arguments = self.unify_arguments(function.name(), arguments)?;
        let arguments = self.coerced(name, function.as_ref(), arguments)?;
        let function = match (functions::keeping_scale(name), arguments.get(1)) {
            (Some(name), Some(places)) if places.expr.as_literal().is_none() => {
                known.get(name).unwrap_or(function)
            }
            _ => function,
        };
        let result = function.return_field_from_args(ReturnFieldArgs {
            arg_fields: &Vec::from_iter(arguments.iter().map(Value::field)),
            scalar_arguments: &Vec::from_iter(
                arguments.iter().map(|value| value.expr.as_literal()),
            ),
        })?;
        let is_count = !name.starts_with("arrow_") && !has_unsigned(&arguments);
        let call = function.call(exprs_of(arguments));
        self.signed(Value::new(call, result.data_type().clone()), is_count)
    }

    /// DataFusion's counts are unsigned, and could not be subtracted from.
    pub(super) fn signed(&self, value: Value, is_count: bool) -> Result<Value> {
        if is_count && value.data_type.is_unsigned_integer() {
            return self.cast(value, &DataType::Int64, true);
        }
        Ok(value)
    }

    /// In the types that the function takes.
    pub(super) fn coerced(
        &self,
        name: &str,
        function: &impl UDFCoercionExt,
        arguments: Vec<Value>,
    ) -> Result<Vec<Value>> {
        let given = Vec::from_iter(arguments.iter().map(Value::field));
        let wanted = fields_with_udf(&given, function).map_err(|error| {
            Error::find_in(&error)
                .unwrap_or_else(|| mismatch(format!("function `{name}`"), &arguments).about(name))
        })?;
        (arguments.into_iter().zip(wanted))
            .map(|(value, field)| self.convert(value, field.data_type()))
            .collect()
    }

    /// Gives the arguments that meet their common type, which DataFusion would choose otherwise.
    fn unify_arguments(&self, name: &str, mut arguments: Vec<Value>) -> Result<Vec<Value>> {
        let depth = |value: &Value| list_ndims(&value.data_type);
        let deepest = arguments.iter().map(depth).max();
        let is_level = arguments
            .iter()
            .all(|value| value.kind() == Kind::Null || Some(depth(value)) == deepest);
        if OF_ONE_TYPE.contains(&name) && (is_level || !name.starts_with("array")) {
            arguments = self.unify(name, arguments)?;
            for value in &mut arguments {
                if value.kind() == Kind::Float && matches!(name, "greatest" | "least") {
                    value.expr = comparable(value.clone())?;
                }
            }
        } else if let Some((_, array, others)) =
            OF_ELEMENTS.into_iter().find(|entry| entry.0 == name)
            && array < arguments.len()
            && others.iter().all(|other| *other < arguments.len())
            && arguments[array].kind() == Kind::Array
        {
            let element = children(&arguments[array].data_type)[0].data_type().clone();
            let mut values = vec![Value::new(ident(""), element.clone())];
            values.extend(others.iter().map(|other| arguments[*other].clone()));
            let common = self.unify(name, values)?.swap_remove(0).data_type;
            for position in others {
                arguments[*position] = self.convert(arguments[*position].clone(), &common)?;
            }
            if common != element {
                arguments[array] =
                    self.convert(arguments[array].clone(), &DataType::new_list(common, true))?;
            }
        }
        Ok(arguments)
    }

    pub(in crate::planner) fn missing_function(&self, name: &str) -> Error {
        let state = self.around.state;
        if state.window_functions().contains_key(name) {
            return Error::invalid(format!("window function `{name}` needs OVER")).about(name);
        }
        let known = (state.scalar_functions().keys())
            .chain(state.aggregate_functions().keys())
            .chain(state.window_functions().keys());
        let callable = known.filter(|known| !known.starts_with(char::is_uppercase));
        let lent = self
            .around
            .lenders
            .into_iter()
            .flatten()
            .flat_map(|lender| lender.names());
        Error::invalid(format!("function `{name}` does not exist"))
            .suggesting(name, callable.cloned().chain(lent))
    }
}
