//! Finds the form that takes a call's arguments, and gives its body what it builds with.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::execution::SessionState;
use lakelet_core::{Error, Result};

use super::definition::{Body, Gives};
use super::forms;
use super::parameters::{Strictness, fit};
use super::row::{self, Row};
use crate::foreign::datum::Datum;
use crate::foreign::rules::{Dialect, Rules};
use crate::foreign::value::{INTERVAL, TIMESTAMP, Value, list_of, no_rule, part_type};
use crate::foreign::{operators, untranslatable};
use crate::planner::own::Own;
use crate::planner::{Clauses, Lambdas};

/// Where a call is planned.
#[derive(Clone, Copy)]
pub(in crate::foreign) struct Site<'a> {
    pub(super) rules: Rules,
    pub(super) state: &'a SessionState,
}

impl<'a> Site<'a> {
    pub(in crate::foreign) fn new(rules: Rules, state: &'a SessionState) -> Self {
        Self { rules, state }
    }

    /// An operator or a scalar function.
    pub(in crate::foreign) fn apply(self, name: &str, operands: &[Value]) -> Result<Value> {
        if let Some(value) = operators::translate(self.rules, name, operands)? {
            return Ok(value);
        }
        match self.choose(name, operands, |body| {
            matches!(body, Body::Rows { .. } | Body::Built(_)).then_some(body)
        })? {
            (
                call,
                Body::Rows {
                    gives,
                    sees_nulls,
                    body,
                },
            ) => Ok(row::kernel_of(
                &call,
                "",
                call.type_of(gives),
                &call.args,
                sees_nulls,
                body,
            )),
            (call, Body::Built(body)) => body(&call),
            (call, _) => Err(call.refusal()),
        }
    }

    pub(in crate::foreign) fn with_lambdas(
        self,
        name: &str,
        arguments: &[Value],
        lambdas: &mut dyn Lambdas,
    ) -> Result<Value> {
        let (call, body) = self.choose(name, arguments, |body| {
            if let Body::WithLambdas(body) = body {
                Some(body)
            } else {
                None
            }
        })?;
        let most = forms(self.rules.dialect, name)
            .map(|form| form.takes.matches("lambda").count())
            .max();
        let least = forms(self.rules.dialect, name)
            .map(|form| form.takes.matches("lambda ").count())
            .max();
        if Some(lambdas.count()) > most || Some(lambdas.count()) < least {
            return Err(Error::invalid(format!(
                "`{name}` does not take {} lambdas",
                lambdas.count()
            )));
        }
        body(&call, lambdas)
    }

    pub(in crate::foreign) fn aggregate(
        self,
        name: &str,
        arguments: &[Value],
        clauses: &Clauses,
    ) -> Result<Value> {
        let is_plain_window =
            clauses.has_window() && !clauses.is_distinct && clauses.filter.is_none();
        let picks_a_row = [
            "any_value",
            "first",
            "first_value",
            "lag",
            "last",
            "last_value",
            "lead",
            "nth_value",
        ]
        .contains(&name);
        if clauses.null_treatment.is_some() && !picks_a_row {
            return Err(untranslatable(format!("IGNORE NULLS with {name}")));
        }
        let (call, body) = self.choose(name, arguments, |body| match body {
            Body::Aggregate(body) => Some(body),
            Body::Window(body) if is_plain_window => Some(body),
            _ => None,
        })?;
        body(&call, clauses)
    }

    pub(in crate::foreign) fn generator(
        self,
        name: &str,
        arguments: &[Value],
    ) -> Result<Vec<(String, Value)>> {
        let (call, body) = self.choose(name, arguments, |body| {
            if let Body::Generator(body) = body {
                Some(body)
            } else {
                None
            }
        })?;
        body(&call)
    }

    /// The first form that takes the arguments with the least conversion.
    fn choose<'n, B>(
        self,
        name: &'n str,
        given: &[Value],
        usable: impl Fn(Body) -> Option<B>,
    ) -> Result<(Call<'n>, B)>
    where
        'a: 'n,
    {
        let forms = forms(self.rules.dialect, name);
        if forms.clone().next().is_none() {
            return Err(self.missing(name, given));
        }
        let levels = [Strictness::Exact, Strictness::Widening, Strictness::Loose];
        for strictness in &levels[..if self.rules.is_trino() { 2 } else { 3 }] {
            for form in forms.clone() {
                if let Some(body) = usable(form.body)
                    && let Some(args) = fit(self.rules, name, form.takes, given, *strictness)
                {
                    return Ok((
                        Call {
                            site: self,
                            rules: self.rules,
                            name,
                            takes: form.takes,
                            args: args?,
                        },
                        body,
                    ));
                }
            }
        }
        Err(no_rule(name, given))
    }

    fn missing(self, name: &str, given: &[Value]) -> Error {
        let mut others = [Dialect::Spark, Dialect::Trino].into_iter();
        let refusal = no_rule(name, given).about(name);
        match others.find(|other| forms(*other, name).next().is_some()) {
            Some(other) => refusal.with_help(format!(
                "the dialect `{0}` has it: SET lakelet.dialect = '{0}'",
                other.name()
            )),
            None => refusal.suggesting(name, crate::planner::Dialect::names(&self.rules)),
        }
    }
}

pub(super) struct Call<'a> {
    pub(super) site: Site<'a>,
    pub(super) rules: Rules,
    pub(super) name: &'a str,
    pub(super) takes: &'static str,
    /// As the form takes them.
    pub(super) args: Vec<Value>,
}

impl<'a> Call<'a> {
    pub(super) fn arg(&self, position: usize) -> Value {
        self.args[position].clone()
    }

    pub(super) fn arg_or(&self, position: usize, default: impl Into<ScalarValue>) -> Value {
        self.args
            .get(position)
            .cloned()
            .unwrap_or_else(|| Value::literal(default))
    }

    pub(super) fn is(&self, dialect: Dialect) -> bool {
        self.rules.dialect == dialect
    }

    pub(super) fn refusal(&self) -> Error {
        no_rule(self.name, &self.args)
    }

    /// Another operation of this dialect.
    pub(super) fn apply(&self, name: &str, operands: &[Value]) -> Result<Value> {
        self.site.apply(name, operands)
    }

    pub(super) fn convert(&self, value: &Value, to: &DataType) -> Result<Value> {
        operators::convert(self.rules, value, to)
    }

    pub(super) fn own(&self) -> Own<'a> {
        Own::new(self.site.state)
    }

    /// Lakelet's own function of this name, on the same arguments.
    pub(super) fn as_own(&self, name: &str) -> Result<Value> {
        self.own().call(name, &self.args)
    }

    pub(super) fn as_count(&self, value: Value) -> Value {
        value.widened(&self.type_of(Gives::Count))
    }

    /// The session's.
    pub(super) fn zone(&self) -> &str {
        self.site
            .state
            .config_options()
            .execution
            .time_zone
            .as_deref()
            .unwrap_or("UTC")
    }

    /// An argument that must be known before the query runs.
    pub(super) fn constant(&self, position: usize) -> Result<Datum> {
        let known = self.own().constant(&self.args[position]);
        let known = known.ok_or_else(|| {
            untranslatable(format!(
                "{} with an argument {} that is not constant",
                self.name,
                position + 1
            ))
        })?;
        Ok(crate::foreign::datum::datums_of(&known.to_array()?)?.swap_remove(0))
    }

    pub(super) fn word(&self, position: usize) -> Result<String> {
        self.constant(position)?
            .text()
            .map(str::to_owned)
            .ok_or_else(|| self.refusal())
    }

    /// As an entry of `rows` would, with a body that also depends on `detail`.
    pub(super) fn rows(
        &self,
        detail: &str,
        result: DataType,
        args: &[Value],
        body: impl Fn(&Row<'_>) -> Result<Datum> + Send + Sync + 'static,
    ) -> Value {
        row::kernel_of(self, detail, result, args, false, body)
    }

    pub(super) fn all_rows(
        &self,
        detail: &str,
        result: DataType,
        args: &[Value],
        body: impl Fn(&Row<'_>) -> Result<Datum> + Send + Sync + 'static,
    ) -> Value {
        row::kernel_of(self, detail, result, args, true, body)
    }

    pub(super) fn type_of(&self, gives: Gives) -> DataType {
        match gives {
            Gives::Boolean => DataType::Boolean,
            Gives::Count if self.rules.is_trino() => DataType::Int64,
            Gives::Count | Gives::Int => DataType::Int32,
            Gives::Long => DataType::Int64,
            Gives::Double => DataType::Float64,
            Gives::Text => DataType::Utf8,
            Gives::Texts => list_of(DataType::Utf8),
            Gives::Binary => DataType::Binary,
            Gives::Date => DataType::Date32,
            Gives::Timestamp => TIMESTAMP,
            Gives::Interval => INTERVAL,
            Gives::Same => self.args[0].data_type.clone(),
            Gives::Element => part_type(&self.args[0].data_type, 0),
            Gives::Of(derive) => derive(&self.args),
        }
    }
}
