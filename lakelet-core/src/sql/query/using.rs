//! The key of an outer join with USING, which must come from the side that has a row.
//!
//! DataFusion takes it from one side always: for a bare name the left, and under `*` the one whose
//! name sorts first.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, JoinConstraint, JoinOperator, ObjectName, Select, SelectItem, TableFactor,
    TableWithJoins, visit_expressions,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

use crate::sql::refusal;
use crate::{Error, Result};

/// Which sides of a join keep their rows that have no match.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Keeps {
    Neither,
    Left,
    RightOrBoth,
}

/// Spells `*` out over a LEFT JOIN, and refuses the merged key of a RIGHT or FULL one.
pub(super) fn mend(select: &mut Select) -> Result<()> {
    let is_star = |item: &SelectItem| matches!(item, SelectItem::Wildcard(_));
    let has_star = select.projection.iter().any(is_star);
    let mut needs_spelling_out = false;
    for (keeps, constraint) in merging_joins(&select.from) {
        if keeps == Keeps::RightOrBoth && (has_star || may_name_key(select, constraint)) {
            return Err(refused(
                "the merged key of a RIGHT or FULL JOIN with USING or NATURAL",
            ));
        }
        needs_spelling_out |= has_star && keeps == Keeps::Left;
    }
    if needs_spelling_out {
        let is_plain = |item: &SelectItem| !is_star(item) || item.to_string() == "*";
        let stars = (stars_of(&select.from).filter(|_| select.projection.iter().all(is_plain)))
            .ok_or_else(|| refused("this `*` over a LEFT JOIN with USING or NATURAL"))?;
        let spelled = |item: SelectItem| {
            if is_star(&item) {
                stars.clone()
            } else {
                vec![item]
            }
        };
        select.projection = select.projection.drain(..).flat_map(spelled).collect();
    }
    Ok(())
}

fn refused(what: &str) -> Error {
    refusal(what).with_help("name the key's table, as in a.id or coalesce(a.id, b.id)")
}

fn parts(operator: &JoinOperator) -> Option<(Keeps, &JoinConstraint)> {
    use JoinOperator as Op;
    match operator {
        Op::Join(on) | Op::Inner(on) | Op::CrossJoin(on) => Some((Keeps::Neither, on)),
        Op::Left(on) | Op::LeftOuter(on) => Some((Keeps::Left, on)),
        Op::Right(on) | Op::RightOuter(on) | Op::FullOuter(on) => Some((Keeps::RightOrBoth, on)),
        _ => None,
    }
}

/// Those with USING or NATURAL, in brackets too.
fn merging_joins(from: &[TableWithJoins]) -> Vec<(Keeps, &JoinConstraint)> {
    let (mut pending, mut found) = (Vec::from_iter(from), Vec::new());
    while let Some(TableWithJoins { relation, joins }) = pending.pop() {
        found.extend(joins.iter().filter_map(|join| parts(&join.join_operator)));
        for table in joins.iter().map(|join| &join.relation).chain([relation]) {
            if let TableFactor::NestedJoin {
                table_with_joins, ..
            } = table
            {
                pending.push(table_with_joins);
            }
        }
    }
    found.retain(|(_, on)| matches!(on, JoinConstraint::Using(_) | JoinConstraint::Natural));
    found
}

/// Whether a bare name outside the FROM clause may be one of the join's keys.
fn may_name_key(select: &Select, constraint: &JoinConstraint) -> bool {
    let is_key = |name: &Ident| match constraint {
        JoinConstraint::Using(keys) => keys
            .iter()
            .flat_map(idents)
            .any(|key| key.value == name.value),
        _ => true,
    };
    let outside = Select {
        from: Vec::new(),
        ..select.clone()
    };
    let found = visit_expressions(&outside, |expr| match expr {
        Expr::Identifier(name) if is_key(name) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    found.is_break()
}

/// `a.*, b.* EXCLUDE (key), ...`, if every table has a name and every key is named.
fn stars_of(from: &[TableWithJoins]) -> Option<Vec<SelectItem>> {
    let mut stars = Vec::new();
    for TableWithJoins { relation, joins } in from {
        stars.push(star_of(relation, &[])?);
        for join in joins {
            stars.push(match parts(&join.join_operator)?.1 {
                JoinConstraint::Using(keys) => star_of(&join.relation, keys)?,
                JoinConstraint::Natural => return None,
                _ => star_of(&join.relation, &[])?,
            });
        }
    }
    Some(stars)
}

fn star_of(table: &TableFactor, left_out: &[ObjectName]) -> Option<SelectItem> {
    let quoted = |name: &Ident| Ident::with_quote('"', &name.value).to_string();
    let name = match table {
        TableFactor::Table {
            alias: Some(alias), ..
        }
        | TableFactor::Derived {
            alias: Some(alias), ..
        } => quoted(&alias.name),
        TableFactor::Table {
            name, args: None, ..
        } => Vec::from_iter(idents(name).map(quoted)).join("."),
        _ => return None,
    };
    let text = match Vec::from_iter(left_out.iter().flat_map(idents).map(quoted)).as_slice() {
        [] => format!("{name}.*"),
        keys => format!("{name}.* EXCLUDE ({})", keys.join(", ")),
    };
    let mut parser = Parser::new(&GenericDialect).try_with_sql(&text).ok()?;
    parser.parse_select_item().ok()
}

fn idents(name: &ObjectName) -> impl Iterator<Item = &Ident> {
    name.0.iter().filter_map(|part| part.as_ident())
}
