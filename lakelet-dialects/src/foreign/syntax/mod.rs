//! The clauses that are known to mean the same here, and how they are put to the planner.

mod calls;
mod expressions;
mod tables;

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::AccessExpr;
use datafusion::sql::sqlparser::ast::{
    Distinct, Expr, GroupByExpr, GroupByWithModifier, Ident, OrderByKind, Query, Select,
    SelectFlavor, SelectItem, SetExpr, SetOperator, SetQuantifier, TableFactor, VisitMut,
    VisitorMut,
};
use lakelet_core::{Error, ErrorKind, Result};

use self::expressions::is_number;
use super::rules::Dialect;
use super::untranslatable;

/// Translation makes an expression several times deeper, and planning recurses.
const MAX_EXPRESSION_DEPTH: usize = 500;

/// Refuses what is not known, and spells as a call every operation whose meaning depends on types.
pub fn translate(statement: &mut impl VisitMut, dialect: Dialect) -> Result<()> {
    match statement.visit(&mut Walk { dialect, depth: 0 }) {
        ControlFlow::Break(error) => Err(error),
        ControlFlow::Continue(()) => Ok(()),
    }
}

/// Whether the outermost select list has a `*`.
pub(crate) fn selects_all(body: &SetExpr) -> bool {
    match body {
        SetExpr::Select(select) => select.projection.iter().any(is_wildcard),
        SetExpr::Query(query) => selects_all(&query.body),
        SetExpr::SetOperation { left, .. } => selects_all(left),
        _ => false,
    }
}

fn is_wildcard(item: &SelectItem) -> bool {
    matches!(
        item,
        SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..)
    )
}

struct Walk {
    dialect: Dialect,
    depth: usize,
}

fn flow(result: Result<()>) -> ControlFlow<Error> {
    result.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

fn refuse_if(is_present: bool, construct: &str) -> Result<()> {
    if is_present {
        return Err(untranslatable(construct));
    }
    Ok(())
}

impl VisitorMut for Walk {
    type Break = Error;

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        flow(self.query(query))
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        flow(self.select(select))
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        flow(tables::translate(factor, self.dialect))
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        expressions::name_fields(expr, self.dialect);
        self.depth += 1;
        if self.depth <= MAX_EXPRESSION_DEPTH {
            return ControlFlow::Continue(());
        }
        let message = format!("an expression in it is more than {MAX_EXPRESSION_DEPTH} deep");
        ControlFlow::Break(Error::new(ErrorKind::LimitExceeded, message))
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        self.depth -= 1;
        flow(expressions::translate(expr, self.dialect))
    }
}

impl Walk {
    fn query(&self, query: &mut Query) -> Result<()> {
        // Every field is named, so that one that sqlparser adds cannot pass unseen.
        let Query {
            with,
            body,
            order_by,
            limit_clause: _,
            fetch,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        let by_position = order_by.as_ref().is_some_and(|order| {
            matches!(&order.kind, OrderByKind::Expressions(keys) if keys.iter().any(|key| is_number(&key.expr)))
        });
        let is_recursive = with.as_ref().is_some_and(|with| with.recursive);
        refuse_if(
            is_recursive && self.dialect != Dialect::Trino,
            "WITH RECURSIVE",
        )?;
        // A position or a constant, by a setting that the record does not keep.
        let is_ambiguous = by_position && self.dialect == Dialect::Hive;
        refuse_if(is_ambiguous, "a number in ORDER BY")?;
        refuse_if(!locks.is_empty() || for_clause.is_some(), "a FOR clause")?;
        let has_settings = settings.is_some() || format_clause.is_some();
        refuse_if(has_settings, "SETTINGS or FORMAT")?;
        refuse_if(!pipe_operators.is_empty(), "a pipe operator")?;
        if let Some(fetch) = fetch {
            refuse_if(
                fetch.with_ties || fetch.percent,
                "FETCH with TIES or PERCENT",
            )?;
        }
        self.body(body)
    }

    fn body(&self, body: &mut SetExpr) -> Result<()> {
        match body {
            SetExpr::Select(_) | SetExpr::Query(_) | SetExpr::Values(_) => Ok(()),
            SetExpr::SetOperation {
                left,
                op,
                set_quantifier,
                right,
            } => {
                if self.dialect == Dialect::Hive
                    && let SetExpr::SetOperation { op: next, .. } = **right
                    && next == SetOperator::Intersect
                {
                    return Err(untranslatable(format!("INTERSECT after {op}")));
                }
                match (*op, *set_quantifier) {
                    (_, SetQuantifier::All | SetQuantifier::None | SetQuantifier::Distinct) => {
                        self.body(left).and_then(|()| self.body(right))
                    }
                    _ => Err(untranslatable(format!("{op} {set_quantifier}"))),
                }
            }
            other => Err(untranslatable(other)),
        }
    }

    fn select(&self, select: &mut Select) -> Result<()> {
        let Select {
            select_token: _,
            optimizer_hints: _,
            top_before_distinct: _,
            window_before_qualify: _,
            selection: _,
            having: _,
            distinct,
            select_modifiers,
            top,
            projection,
            exclude,
            into,
            from,
            lateral_views: _,
            prewhere,
            connect_by,
            group_by,
            cluster_by,
            distribute_by: _,
            sort_by,
            named_window: _,
            qualify: _,
            value_table_mode,
            flavor,
        } = select;
        let has_modifier =
            select_modifiers.is_some() || top.is_some() || value_table_mode.is_some();
        refuse_if(matches!(distinct, Some(Distinct::On(_))), "DISTINCT ON")?;
        refuse_if(has_modifier, "a modifier of SELECT")?;
        refuse_if(exclude.is_some(), "EXCLUDE")?;
        refuse_if(into.is_some(), "SELECT INTO")?;
        refuse_if(prewhere.is_some(), "PREWHERE")?;
        refuse_if(!connect_by.is_empty(), "CONNECT BY")?;
        refuse_if(!cluster_by.is_empty(), "CLUSTER BY")?;

        refuse_if(!sort_by.is_empty(), "SORT BY")?;

        refuse_if(*flavor != SelectFlavor::Standard, "FROM before SELECT")?;

        self.group_by(group_by)?;
        tables::check_joins(from)?;
        for (index, item) in projection.iter_mut().enumerate() {
            self.name_column(item, index)?;
        }
        Ok(())
    }

    fn group_by(&self, group_by: &mut GroupByExpr) -> Result<()> {
        let GroupByExpr::Expressions(keys, modifiers) = group_by else {
            return refuse_if(self.dialect != Dialect::Spark, "GROUP BY ALL");
        };
        if self.dialect == Dialect::Hive && keys.iter().any(is_number) {
            return Err(untranslatable("a number in GROUP BY"));
        }
        let has_totals = modifiers.contains(&GroupByWithModifier::Totals);
        refuse_if(has_totals, "WITH TOTALS")
    }

    /// The planner would name a column after the translated expression.
    fn name_column(&self, item: &mut SelectItem, index: usize) -> Result<()> {
        match item {
            SelectItem::UnnamedExpr(Expr::Identifier(_)) => {}
            SelectItem::UnnamedExpr(expr) => {
                let name = match (&*expr, self.dialect) {
                    (Expr::CompoundIdentifier(parts), _) if let Some(last) = parts.last() => {
                        last.value.clone()
                    }
                    (Expr::Function(call), _) if calls::is_generator(call, self.dialect) => {
                        return Ok(());
                    }
                    (Expr::CompoundFieldAccess { access_chain, .. }, _)
                        if let Some(AccessExpr::Dot(Expr::Identifier(last))) =
                            access_chain.last() =>
                    {
                        last.value.clone()
                    }
                    (_, Dialect::Hive) => format!("_c{index}"),
                    (_, Dialect::Trino) => format!("_col{index}"),
                    (_, Dialect::Spark) => expr.to_string(),
                };
                *item = SelectItem::ExprWithAlias {
                    expr: expressions::take(expr),
                    alias: Ident::new(name),
                };
            }
            SelectItem::ExprWithAlias { alias, .. } if alias.quote_style != Some('\'') => {}
            SelectItem::ExprWithAliases { .. } => {}
            _ if is_wildcard(item) => {}
            _ => return Err(untranslatable(format!("`{item}` in a select list"))),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::foreign::grammar::parse;

    const SAMPLES: [(Dialect, &str); 3] = [
        (
            Dialect::Hive,
            r#"SELECT `t`.`a`[0].b, "\u00e9\"" FROM t LATERAL VIEW explode(a) e AS x GROUP BY x WITH CUBE"#,
        ),
        (
            Dialect::Spark,
            "WITH w AS (VALUES (-1.5BD)) SELECT CASE a DIV 2 WHEN 1 THEN sum(b) OVER () END FROM w UNION SELECT 1L",
        ),
        (
            Dialect::Trino,
            r#"SELECT trim(BOTH FROM U&'\00E9') "é" FROM (t CROSS JOIN UNNEST(a) e (x)) FETCH FIRST ROW ONLY"#,
        ),
    ];

    fn translated(dialect: Dialect, text: &str) -> Result<()> {
        translate(&mut *parse(text, dialect)?, dialect)
    }

    #[test]
    fn the_samples_are_translated() {
        for (dialect, sample) in SAMPLES {
            translated(dialect, sample).unwrap();
        }
    }

    proptest! {
        #[test]
        fn a_damaged_view_is_translated_or_refused(
            (dialect, sample) in prop::sample::select(&SAMPLES[..]),
            at in any::<prop::sample::Index>(),
            removed in 0..20usize,
            inserted in "['\"`\\\\()*,.é0u -]{0,3}",
        ) {
            let mut text: Vec<char> = sample.chars().collect();
            let start = at.index(text.len());
            text.splice(start..text.len().min(start + removed), inserted.chars());
            if let Err(error) = translated(dialect, &String::from_iter(text)) {
                prop_assert_ne!(error.kind(), ErrorKind::Internal);
            }
        }
    }
}
