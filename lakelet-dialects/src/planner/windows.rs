//! OVER, and the steps that compute a SELECT's window functions.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr as logical;
use datafusion::logical_expr::{
    Expr, LogicalPlan, SortExpr, WindowFrame, WindowFrameBound, WindowFrameUnits, ident, lit,
};
use datafusion::sql::sqlparser::ast::{self, Ident, NamedWindowExpr, WindowSpec, WindowType};
use lakelet_core::operators::calendar::INTERVAL;
use lakelet_core::types::{Kind, type_name};
use lakelet_core::{Error, Result};

use super::expressions::{Clauses, comparable};
use super::steps::{columns_of, filter, parts, project, replaced};
use super::{Planner, Scope, Value, refuse_if, subqueries};
use crate::conditions::all;

#[derive(Clone, Debug)]
pub(super) struct Window {
    pub(super) partition_by: Vec<Expr>,
    pub(super) order_by: Vec<SortExpr>,
    pub(super) frame: WindowFrame,
}

pub(super) fn is_window(expr: &Expr) -> bool {
    matches!(expr, Expr::WindowFunction(_))
}

impl Planner<'_> {
    pub(super) fn window(&mut self, over: &WindowType, scope: &Scope) -> Result<Window> {
        let spec = match over {
            WindowType::WindowSpec(spec) => completed(spec.clone(), scope, 0)?,
            WindowType::NamedWindow(name) => definition(name, scope, 0)?,
        };
        let comparable_key = |key| comparable(self.expr(key, scope)?);
        let partition_by = spec.partition_by.iter().map(comparable_key);
        let mut partition_by = partition_by.collect::<Result<Vec<_>>>()?;
        partition_by.retain(|key| key.as_literal().is_none());

        let frame = spec.window_frame.unwrap_or_default();
        let has_distance = frame.units == ast::WindowFrameUnits::Range && has_offset(&frame);
        let mut keys = Vec::new();
        let mut order_by = Vec::new();
        for key in &spec.order_by {
            refuse_if(key.with_fill.is_some(), "WITH FILL")?;
            let value = self.expr(&key.expr, scope)?;
            // An offset must fit the key's type.
            keys.push(match value.data_type {
                DataType::Int8 | DataType::Int16 | DataType::Int32 if has_distance => {
                    self.convert(value, &DataType::Int64)?
                }
                DataType::Decimal128(_, scale) if has_distance => {
                    self.convert(value, &DataType::Decimal128(38, scale))?
                }
                _ => value,
            });
            order_by.push(self.sort_key(keys[keys.len() - 1].clone(), &key.options)?);
        }
        let frame = self.frame(&frame, &keys, scope)?;
        Ok(Window {
            partition_by,
            order_by,
            frame,
        })
    }

    fn frame(
        &mut self,
        frame: &ast::WindowFrame,
        keys: &[Value],
        scope: &Scope,
    ) -> Result<WindowFrame> {
        use WindowFrameBound::{CurrentRow, Following, Preceding};
        use ast::WindowFrameBound as Written;
        let units = WindowFrameUnits::from(frame.units);
        let mut bound = |bound: &Written| {
            let (Written::Preceding(offset) | Written::Following(offset)) = bound else {
                return Ok::<_, Error>(CurrentRow);
            };
            let offset = match offset {
                Some(offset) => self.offset(offset, units, keys, scope)?,
                None => ScalarValue::UInt64(None),
            };
            Ok(match bound {
                Written::Preceding(_) => Preceding(offset),
                _ => Following(offset),
            })
        };
        let start = bound(&frame.start_bound)?;
        let end = bound(frame.end_bound.as_ref().unwrap_or(&Written::CurrentRow))?;
        let starts_late =
            matches!(&start, Following(offset) if offset.is_null() || !matches!(end, Following(_)));
        let ends_early =
            matches!(&end, Preceding(offset) if offset.is_null() || !matches!(start, Preceding(_)));
        if starts_late || ends_early {
            return Err(Error::invalid("a window's frame ends before it starts"));
        }
        let is_counted = |key: &Value| {
            key.kind().is_number()
                || matches!(key.kind(), Kind::Date | Kind::Timestamp | Kind::Text)
        };
        let units = match (units, keys.first()) {
            (WindowFrameUnits::Groups, None) => {
                return Err(Error::invalid("GROUPS needs ORDER BY in its window"));
            }
            (WindowFrameUnits::Range, None) => return Ok(WindowFrame::new(None)),
            // The same frame, for the types whose RANGE DataFusion does not know.
            (WindowFrameUnits::Range, Some(key)) if !has_offset(frame) && !is_counted(key) => {
                WindowFrameUnits::Groups
            }
            _ => units,
        };
        Ok(WindowFrame::new_bounds(units, start, end))
    }

    fn offset(
        &mut self,
        written: &ast::Expr,
        units: WindowFrameUnits,
        keys: &[Value],
        scope: &Scope,
    ) -> Result<ScalarValue> {
        let wrong =
            |why: String| Error::invalid(format!("{written} cannot bound a window's frame: {why}"));
        let offset = self.expr(written, scope)?;
        let offset = match (units, keys, offset.kind()) {
            (WindowFrameUnits::Range, [key], kind) => match (key.kind(), kind) {
                (Kind::Date, Kind::Integer) => self.days(offset)?,
                (Kind::Date | Kind::Timestamp, Kind::Interval | Kind::Text) => {
                    self.convert(offset, &INTERVAL)?
                }
                (Kind::Integer, Kind::Integer)
                | (Kind::Decimal | Kind::Float, Kind::Integer | Kind::Decimal | Kind::Float) => {
                    self.convert(offset, &key.data_type)?
                }
                _ => {
                    let shown = type_name(&key.data_type);
                    return Err(wrong(format!("its rows are ordered by {shown}")));
                }
            },
            (WindowFrameUnits::Range, ..) => {
                return Err(wrong("RANGE needs exactly one key in ORDER BY".into()));
            }
            (_, _, Kind::Integer) => self.convert(offset, &DataType::UInt64)?,
            _ => return Err(wrong("it is no number of rows".into())),
        };
        let zero = ScalarValue::new_zero(&offset.data_type)?;
        (self.constant(&offset).filter(|value| *value >= zero)).ok_or_else(|| {
            wrong("it must be a constant, not negative, that fits the key's type".into())
        })
    }

    /// Computes the window functions, and puts the expressions in terms of their results.
    pub(super) fn windowed(
        &mut self,
        plan: LogicalPlan,
        exprs: &mut [&mut Expr],
    ) -> Result<LogicalPlan> {
        let written = parts(exprs.iter().map(|expr| &**expr), is_window)?;
        let mut calls = written.clone();
        let mut plan = subqueries::attach(plan, &mut calls, &mut self.names)?;
        let mut steps = Vec::<(_, Vec<Expr>)>::new();
        let mut changes = Vec::new();
        for (written, call) in written.into_iter().zip(calls) {
            let Expr::WindowFunction(function) = &call else {
                continue;
            };
            let params = &function.params;
            let keys = (params.partition_by.clone(), params.order_by.clone());
            let name = self.names.fresh(function.fun.name());
            changes.push((written, ident(&name)));
            match steps.iter_mut().find(|(known, _)| *known == keys) {
                Some((_, calls)) => calls.push(call.alias(name)),
                None => steps.push((keys, vec![call.alias(name)])),
            }
        }
        // A sort by more keys may serve the later steps too.
        steps.sort_by_key(|((partition_by, order_by), _)| {
            std::cmp::Reverse(partition_by.len() + order_by.len())
        });
        for (_, calls) in steps {
            plan = LogicalPlan::Window(logical::Window::try_new(calls, Arc::new(plan))?);
        }
        for expr in exprs {
            **expr = replaced(std::mem::take(*expr), &changes)?;
        }
        Ok(plan)
    }
}

fn has_offset(frame: &ast::WindowFrame) -> bool {
    use ast::WindowFrameBound::{Following, Preceding};
    let mut bounds = frame.end_bound.iter().chain([&frame.start_bound]);
    bounds.any(|bound| matches!(bound, Preceding(Some(_)) | Following(Some(_))))
}

fn definition(name: &Ident, scope: &Scope, depth: usize) -> Result<WindowSpec> {
    let fault =
        |what: &str| Error::invalid(format!("window `{}` {what}", name.value)).about(&name.value);
    let mut found = scope
        .windows
        .iter()
        .filter(|window| window.0.value == name.value);
    match (found.next().map(|window| &window.1), found.next()) {
        (None, _) => Err(fault("is not defined")),
        (_, Some(_)) => Err(fault("is defined twice")),
        _ if depth > scope.windows.len() => Err(fault("is defined by itself")),
        (Some(NamedWindowExpr::NamedWindow(other)), _) => definition(other, scope, depth + 1),
        (Some(NamedWindowExpr::WindowSpec(spec)), _) => completed(spec.clone(), scope, depth + 1),
    }
}

/// With what it takes from the named window that it builds on.
fn completed(spec: WindowSpec, scope: &Scope, depth: usize) -> Result<WindowSpec> {
    let Some(name) = &spec.window_name else {
        return Ok(spec);
    };
    let base = definition(name, scope, depth)?;
    let clashes = !spec.partition_by.is_empty()
        || (!spec.order_by.is_empty() && !base.order_by.is_empty())
        || (spec.window_frame.is_some() && base.window_frame.is_some());
    if clashes {
        return Err(Error::invalid(format!(
            "a window that builds on `{}` can only add the ORDER BY or the frame that it lacks",
            name.value
        )));
    }
    Ok(WindowSpec {
        window_name: None,
        partition_by: base.partition_by,
        order_by: [base.order_by, spec.order_by].concat(),
        window_frame: spec.window_frame.or(base.window_frame),
    })
}

/// LIMIT and OFFSET, within each partition.
pub(super) fn first_rows(
    plan: LogicalPlan,
    partition_by: Vec<Expr>,
    order_by: Vec<SortExpr>,
    skip: usize,
    fetch: Option<usize>,
) -> Result<LogicalPlan> {
    const POSITION: &str = "Position";
    let columns = columns_of(&plan);
    let clauses = Clauses::over(Window {
        partition_by,
        order_by,
        frame: WindowFrame::new(None),
    });
    let position = clauses
        .window(row_number_udwf().into(), Vec::new())
        .alias(POSITION);
    let plan = LogicalPlan::Window(logical::Window::try_new(vec![position], Arc::new(plan))?);
    let is_late_enough = (skip > 0).then(|| ident(POSITION).gt(lit(skip as u64)));
    let is_early_enough = fetch.map(|fetch| ident(POSITION).lt_eq(lit((skip + fetch) as u64)));
    let is_kept = all(is_late_enough.into_iter().chain(is_early_enough));
    project(filter(plan, is_kept)?, columns)
}
