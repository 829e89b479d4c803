//! Walks a parsed query: refuses the clauses that DataFusion would ignore, and mends those that it
//! would read otherwise than Hive, Spark and Trino do.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    CastKind, DataType, ExactNumberInfo, Expr, Ident, Query, Select, SetExpr, SetOperator,
    SetQuantifier, Statement, TableAlias, TableFactor, Value, VisitMut, VisitorMut,
};

use super::tokens::{Names, misplaced_as_of};
use super::using;
use crate::sql::refusal;
use crate::{Error, Result};

/// The last parts of the names in a query's FROM clauses that are not table functions.
pub(super) type Relations = HashSet<String>;

pub(super) fn check(query: &mut Query, names: &Names) -> Result<Relations> {
    let mut walk = Walk {
        names,
        relations: Relations::new(),
    };
    if let ControlFlow::Break(error) = query.visit(&mut walk) {
        return Err(error);
    }
    if !names
        .versions
        .keys()
        .all(|stand_in| walk.relations.contains(stand_in))
    {
        return Err(misplaced_as_of());
    }
    Ok(walk.relations)
}

struct Walk<'a> {
    names: &'a Names,
    relations: Relations,
}

fn refuse_any<const N: usize>(clauses: [(bool, &str); N]) -> ControlFlow<Error> {
    clauses
        .into_iter()
        .find(|(present, _)| *present)
        .map_or(ControlFlow::Continue(()), |(_, name)| {
            ControlFlow::Break(refusal(name))
        })
}

/// DataFusion keeps or drops all copies of a row, where these operators must count them.
fn counts_duplicates(body: &SetExpr) -> bool {
    let mut pending = vec![body];
    while let Some(part) = pending.pop() {
        if let SetExpr::SetOperation {
            op,
            set_quantifier,
            left,
            right,
        } = part
        {
            let keeps_all = matches!(
                set_quantifier,
                SetQuantifier::All | SetQuantifier::AllByName
            );
            if keeps_all && *op != SetOperator::Union {
                return true;
            }
            pending.extend([left.as_ref(), right.as_ref()]);
        }
    }
    false
}

impl VisitorMut for Walk<'_> {
    type Break = Error;

    fn pre_visit_statement(&mut self, _: &mut Statement) -> ControlFlow<Error> {
        ControlFlow::Break(refusal("a statement that writes, inside a query,"))
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        let ctes = query.with.iter().flat_map(|with| &with.cte_tables);
        if ctes.into_iter().any(|cte| {
            self.names
                .versions
                .values()
                .any(|as_of| as_of.table == cte.alias.name.value)
        }) {
            return ControlFlow::Break(refusal("AS OF on a name that WITH defines"));
        }
        refuse_any([
            (!query.locks.is_empty(), "FOR UPDATE or FOR SHARE"),
            (query.for_clause.is_some(), "FOR XML, JSON or BROWSE"),
            (query.settings.is_some(), "SETTINGS"),
            (query.format_clause.is_some(), "FORMAT"),
            (matches!(*query.body, SetExpr::Table(_)), "TABLE as a query"),
            (
                counts_duplicates(&query.body),
                "INTERSECT ALL or EXCEPT ALL",
            ),
        ])
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        refuse_any([
            (select.into.is_some(), "SELECT INTO"),
            (select.prewhere.is_some(), "PREWHERE"),
            (!select.connect_by.is_empty(), "CONNECT BY"),
            (select.exclude.is_some(), "EXCLUDE after a list of columns"),
        ])
    }

    /// After its tables, which may have been given aliases.
    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        using::mend(select).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Error> {
        match factor {
            TableFactor::Derived { sample, .. } => refuse_any([(sample.is_some(), "TABLESAMPLE")]),
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                version,
                with_ordinality,
                partitions,
                sample,
                index_hints,
                ..
            } => {
                if let Some(last) = name
                    .0
                    .last()
                    .and_then(|part| part.as_ident())
                    .filter(|_| args.is_none())
                {
                    self.relations.insert(last.value.clone());
                    if let Some(as_of) = self.names.versions.get(&last.value) {
                        let name = Ident::new(&as_of.table);
                        alias.get_or_insert(TableAlias {
                            explicit: true,
                            name,
                            columns: Vec::new(),
                            at: None,
                        });
                    }
                }
                refuse_any([
                    (sample.is_some(), "TABLESAMPLE"),
                    (
                        !with_hints.is_empty() || !index_hints.is_empty(),
                        "a table hint",
                    ),
                    (version.is_some(), "this form of time travel"),
                    (*with_ordinality, "WITH ORDINALITY"),
                    (!partitions.is_empty(), "PARTITION after a table's name"),
                ])
            }
            _ => ControlFlow::Continue(()),
        }
    }

    /// `1.5` is an exact decimal, but `1.5e300` is a double. A timestamp that DataFusion's nanoseconds
    /// cannot reach is in microseconds.
    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        if let Expr::TypedString(literal) = expr
            && let DataType::Timestamp(precision @ None, _) = &mut literal.data_type
            && let Value::SingleQuotedString(text) = &literal.value.value
            && let Some(Ok(year)) = text.split('-').next().map(str::parse::<u32>)
            && !(1678..2262).contains(&year)
        {
            *precision = Some(6);
        }
        if let Expr::Value(value) = expr
            && let Value::Number(digits, _) = &value.value
            && digits.contains(['e', 'E'])
        {
            *expr = Expr::Cast {
                kind: CastKind::Cast,
                expr: Box::new(Expr::value(Value::SingleQuotedString(digits.clone()))),
                data_type: DataType::Double(ExactNumberInfo::None),
                array: false,
                format: None,
            };
        }
        ControlFlow::Continue(())
    }
}
