//! What a FROM clause may hold.

use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, Join, JoinConstraint, JoinOperator, LateralView,
    TableAlias, TableAliasColumnDef, TableFactor, TableWithJoins,
};
use lakelet_core::Result;

use super::expressions::plain_arguments;
use super::refuse_if;
use crate::view::untranslatable;

pub(super) fn translate(
    from: &mut [TableWithJoins],
    lateral_views: Vec<LateralView>,
    has_wildcard: bool,
) -> Result<()> {
    let has_commas = from.len() > 1;
    for table in from.iter_mut() {
        check_joins(table, has_wildcard, has_commas)?;
    }
    for view in lateral_views {
        let [table] = from else {
            return Err(untranslatable("LATERAL VIEW after several tables"));
        };
        table.joins.push(lateral_join(view)?);
    }
    Ok(())
}

pub(super) fn check(factor: &mut TableFactor) -> Result<()> {
    // sqlparser knows UNNEST only in its own dialects, and here takes it for a table function.
    if let TableFactor::Table {
        name,
        args: Some(call),
        alias,
        with_ordinality: false,
        ..
    } = factor
        && name.to_string() == "unnest"
        && let [FunctionArg::Unnamed(FunctionArgExpr::Expr(array))] = &call.args[..]
    {
        *factor = unnest(vec![array.clone()], alias.take());
    }
    match &*factor {
        TableFactor::Table {
            name: _,
            alias: _,
            args: None,
            version: None,
            with_ordinality: false,
            json_path: None,
            sample: None,
            with_hints,
            partitions,
            index_hints,
        } if with_hints.is_empty() && partitions.is_empty() && index_hints.is_empty() => Ok(()),
        TableFactor::Derived {
            lateral: false,
            sample: None,
            ..
        }
        | TableFactor::NestedJoin { .. } => Ok(()),
        TableFactor::UNNEST {
            array_exprs,
            alias,
            with_offset: false,
            with_ordinality: false,
            ..
        } => {
            let is_plain = array_exprs.len() == 1
                && alias.as_ref().is_some_and(|alias| alias.columns.len() == 1);
            let construct = "UNNEST or explode other than of one array into one named column";
            refuse_if(!is_plain, construct)
        }
        other => Err(untranslatable(format!("`{other}` as a table"))),
    }
}

fn check_joins(table: &mut TableWithJoins, has_wildcard: bool, has_commas: bool) -> Result<()> {
    use JoinOperator as Op;
    for join in &mut table.joins {
        if let Op::Semi(on) = &join.join_operator {
            join.join_operator = Op::LeftSemi(on.clone());
        }
        if let Op::Anti(on) = &join.join_operator {
            join.join_operator = Op::LeftAnti(on.clone());
        }
        let (constraint, keeps_right) = match &join.join_operator {
            Op::Join(on) | Op::Inner(on) | Op::CrossJoin(on) => (on, false),
            Op::Left(on) | Op::LeftOuter(on) | Op::LeftSemi(on) | Op::LeftAnti(on) => (on, false),
            Op::Right(on) | Op::RightOuter(on) | Op::FullOuter(on) => (on, true),
            _ => return Err(untranslatable(format!("`{join}`"))),
        };
        // These engines put the keys of USING first under `*`, and Lakelet does not.
        let using = matches!(constraint, JoinConstraint::Using(_));
        refuse_if(*constraint == JoinConstraint::Natural, "NATURAL JOIN")?;
        refuse_if(using && has_wildcard, "* over a join with USING")?;
        refuse_if(
            has_commas && keeps_right,
            "a comma beside a RIGHT or FULL JOIN",
        )?;
    }
    let joined = table.joins.iter_mut().map(|join| &mut join.relation);
    for factor in joined.chain([&mut table.relation]) {
        if let TableFactor::NestedJoin {
            table_with_joins, ..
        } = factor
        {
            check_joins(table_with_joins, has_wildcard, false)?;
        }
    }
    Ok(())
}

/// `LATERAL VIEW explode(a) t AS x` is `CROSS JOIN UNNEST(a) t (x)`.
fn lateral_join(view: LateralView) -> Result<Join> {
    let refusal = untranslatable(view.to_string().trim());
    let name = view.lateral_view_name.0.first();
    match (&view.lateral_view, name.and_then(|part| part.as_ident())) {
        (Expr::Function(call), Some(name))
            if !view.outer && call.name.to_string().trim_matches('`') == "explode" =>
        {
            let columns = view.lateral_col_alias.into_iter();
            let columns = columns.map(|name| TableAliasColumnDef {
                name,
                data_type: None,
            });
            let alias = TableAlias {
                explicit: true,
                name: name.clone(),
                columns: columns.collect(),
                at: None,
            };
            Ok(Join {
                relation: unnest(plain_arguments(call)?, Some(alias)),
                global: false,
                join_operator: JoinOperator::CrossJoin(JoinConstraint::None),
            })
        }
        _ => Err(refusal),
    }
}

fn unnest(array_exprs: Vec<Expr>, alias: Option<TableAlias>) -> TableFactor {
    TableFactor::UNNEST {
        array_exprs,
        alias,
        with_offset: false,
        with_offset_alias: None,
        with_ordinality: false,
    }
}
