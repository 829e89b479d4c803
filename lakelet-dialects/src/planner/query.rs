//! Whole queries: WITH, the body, ORDER BY and LIMIT.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::TableReference;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, Limit, LogicalPlan, lit};
use datafusion::sql::sqlparser::ast::{
    self, Cte, LimitClause, OrderBy, Query, SetExpr, SetOperator,
};
use lakelet_core::types::Kind;
use lakelet_core::{Error, Result, cancellation};

use super::select::Block;
use super::steps::rewritten;
use super::{Planner, Relation, Scope, Value, refusal, refuse_if, size};

pub(super) struct WithQuery {
    name: String,
    rows: Relation,
    /// Of the query whose parameters it may use.
    depth: usize,
    is_used: bool,
}

/// What follows a query's body.
#[derive(Clone, Copy, Default)]
pub(super) struct Tail<'a> {
    pub(super) order_by: Option<&'a OrderBy>,
    pub(super) offset: Option<&'a ast::Expr>,
    pub(super) limit: Option<&'a ast::Expr>,
}

impl<'a> Tail<'a> {
    fn of(query: &'a Query, one: &'a ast::Expr) -> Result<Self> {
        // Every field is named, so that one that sqlparser adds cannot pass unseen.
        let Query {
            with: _,
            body: _,
            pipe_operators: _,
            order_by,
            limit_clause,
            fetch,
            locks,
            for_clause,
            settings,
            format_clause,
        } = query;
        let (offset, limit, is_by_group) = match limit_clause {
            None => (None, None, false),
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => {
                (Some(offset), Some(limit), false)
            }
            Some(LimitClause::LimitOffset {
                limit,
                offset,
                limit_by,
            }) => (
                offset.as_ref().map(|offset| &offset.value),
                limit.as_ref(),
                !limit_by.is_empty(),
            ),
        };
        let interpolates = order_by
            .as_ref()
            .is_some_and(|order| order.interpolate.is_some());
        let is_no_count = |fetch: &ast::Fetch| fetch.with_ties || fetch.percent;
        refuse_if(!locks.is_empty(), "FOR UPDATE or FOR SHARE")?;
        refuse_if(for_clause.is_some(), "FOR XML, JSON or BROWSE")?;
        refuse_if(settings.is_some(), "SETTINGS")?;
        refuse_if(format_clause.is_some(), "FORMAT")?;
        refuse_if(is_by_group, "LIMIT BY")?;
        refuse_if(interpolates, "INTERPOLATE")?;
        refuse_if(fetch.iter().any(is_no_count), "FETCH with TIES or PERCENT")?;
        refuse_if(fetch.is_some() && limit.is_some(), "FETCH beside LIMIT")?;
        let fetch = fetch
            .as_ref()
            .map(|fetch| fetch.quantity.as_ref().unwrap_or(one));
        Ok(Self {
            order_by: order_by.as_ref(),
            offset,
            limit: limit.or(fetch),
        })
    }
}

impl Planner<'_> {
    pub(super) fn query(&mut self, query: &Query) -> Result<Relation> {
        self.query_named(query, None)
    }

    /// The query of a WITH RECURSIVE may read itself.
    #[recursive::recursive]
    fn query_named(&mut self, query: &Query, itself: Option<&Cte>) -> Result<Relation> {
        cancellation::check()?;
        let known = self.with_queries.len();
        let outer_names = std::mem::take(&mut self.names);
        for cte in query.with.iter().flat_map(|with| &with.cte_tables) {
            let name = cte.alias.name.value.clone();
            if self.with_queries[known..]
                .iter()
                .any(|known| known.name == name)
            {
                return Err(Error::invalid(format!("WITH defines `{name}` twice")));
            }
            refuse_if(cte.from.is_some(), "FROM after a WITH query")?;
            let is_recursive = query.with.as_ref().is_some_and(|with| with.recursive);
            let rows = self.query_named(&cte.query, Some(cte).filter(|_| is_recursive))?;
            self.define(cte, rows)?;
        }
        let one = ast::Expr::value(ast::Value::Number("1".into(), false));
        let tail = Tail::of(query, &one)?;
        let mut rows = match (query.body.as_ref(), itself) {
            (SetExpr::Select(select), _) => self.select(select, tail)?,
            (
                SetExpr::SetOperation {
                    left,
                    op: SetOperator::Union,
                    set_quantifier,
                    right,
                },
                Some(cte),
            ) => {
                let rows = self.recursion(cte, left, *set_quantifier, right)?;
                self.with_tail(rows, tail)?
            }
            (body, _) => {
                let rows = self.body(body)?;
                self.with_tail(rows, tail)?
            }
        };
        for operator in &query.pipe_operators {
            rows = self.piped(rows, operator)?;
        }
        self.with_queries.truncate(known);
        self.names = outer_names;
        Relation::computing(rows.plan.clone(), rows.visible())
    }

    pub(super) fn body(&mut self, body: &SetExpr) -> Result<Relation> {
        match body {
            SetExpr::Select(select) => self.select(select, Tail::default()),
            SetExpr::Query(query) => self.query(query),
            SetExpr::Values(values) => self.values(values),
            SetExpr::SetOperation { .. } => self.set_operations(body),
            SetExpr::Table(_) => Err(refusal("TABLE as a query")),
            _ => Err(refusal("a statement that writes, inside a query,")),
        }
    }

    pub(super) fn with_tail(&mut self, rows: Relation, tail: Tail<'_>) -> Result<Relation> {
        let items = rows.visible();
        let block = Block {
            tail,
            ..Block::default()
        };
        self.select_over(rows, items, block)
    }

    pub(super) fn limited(&mut self, plan: LogicalPlan, tail: Tail<'_>) -> Result<LogicalPlan> {
        let skip = self.row_count(tail.offset, "OFFSET")?;
        let fetch = self.row_count(tail.limit, "LIMIT")?;
        if skip.is_none() && fetch.is_none() {
            return Ok(plan);
        }
        let input = Arc::new(plan);
        Ok(LogicalPlan::Limit(Limit { skip, fetch, input }))
    }

    fn row_count(&mut self, count: Option<&ast::Expr>, clause: &str) -> Result<Option<Box<Expr>>> {
        let Some(written) = count else {
            return Ok(None);
        };
        let wrong = || {
            Error::invalid(format!(
                "{clause} needs a constant number of rows, not {written}"
            ))
        };
        let count = self.expr(written, &Scope::default())?;
        // A parameter from the command line is text.
        let is_parameter = matches!(written, ast::Expr::Value(value) if matches!(value.value, ast::Value::Placeholder(_)));
        if !matches!(
            (count.kind(), is_parameter),
            (Kind::Integer | Kind::Null, _) | (Kind::Text, true)
        ) {
            return Err(wrong());
        }
        let count = self.convert(count, &DataType::Int64)?;
        let constant = self.constant(&count).map(Value::literal);
        match constant.as_ref().map(Value::as_integer) {
            Some(None) => Ok(None),
            // DataFusion adds the two counts, and allocates for their sum.
            Some(Some(rows @ 0..)) => Ok(Some(Box::new(lit(rows.min(1 << 61))))),
            None if matches!(count.expr, Expr::Placeholder(_)) => Ok(Some(Box::new(count.expr))),
            _ => Err(wrong()),
        }
    }

    pub(super) fn define(&mut self, cte: &Cte, rows: Relation) -> Result<()> {
        let with_query = WithQuery {
            name: cte.alias.name.value.clone(),
            rows: self.aliased(rows, Some(&cte.alias))?,
            depth: self.levels.len(),
            is_used: false,
        };
        self.with_queries.push(with_query);
        Ok(())
    }

    pub(super) fn with_query(&mut self, table: &TableReference) -> Result<Option<Relation>> {
        let is_wanted =
            |known: &&mut WithQuery| table.schema().is_none() && known.name == table.table();
        let Some(found) = self.with_queries.iter_mut().rfind(is_wanted) else {
            return Ok(None);
        };
        if std::mem::replace(&mut found.is_used, true) {
            size::check(&found.rows.plan)?;
        }
        let mut rows = found.rows.clone();
        let depth = found.depth;
        if depth > 0 && depth < self.levels.len() {
            let mut passed = |part: &Expr| match part {
                Expr::OuterReferenceColumn(field, _) => {
                    let value = Value::new(part.clone(), field.data_type().clone());
                    Ok(Some(self.passed_down(value, depth).expr))
                }
                _ => Ok(None),
            };
            let plan = rows.plan.transform_up(|step| {
                step.map_expressions(|expr| Ok(Transformed::yes(rewritten(expr, &mut passed)?)))
            });
            rows.plan = plan?.data;
        }
        Ok(Some(rows))
    }
}
