//! The forms that a call may have.

use datafusion::sql::sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments, Ident,
    Value,
};
use lakelet_core::Result;

use super::expressions::take;
use super::refuse_if;
use crate::foreign::{Dialect, functions, untranslatable};
use crate::planner::Role;

fn name_of(call: &Function) -> String {
    let name = call.name.0.first().and_then(|part| part.as_ident());
    name.map_or(String::new(), |name| name.value.clone())
}

pub(super) fn is_generator(call: &Function, dialect: Dialect) -> bool {
    functions::role(dialect, &name_of(call)) == Some(Role::Generator)
}

pub(super) fn translate(call: &mut Function, dialect: Dialect) -> Result<()> {
    let name = name_of(call);
    if call.name.0.len() > 1 {
        return Err(untranslatable(format!("the function {}", call.name)));
    }
    refuse_if(
        call.parameters != FunctionArguments::None,
        "two lists of arguments",
    )?;
    let is_generator = is_generator(call, dialect);
    let unusual = |what: &str| untranslatable(format!("{what} in a call of {name}"));
    let list = match &mut call.args {
        FunctionArguments::None => return Ok(()),
        FunctionArguments::List(list) => list,
        FunctionArguments::Subquery(_) => return Err(unusual("a bare query")),
    };
    let is_alone = list.args.len() == 1;
    for argument in &mut list.args {
        let value = match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Wildcard) if name == "count" => continue,
            FunctionArg::Unnamed(FunctionArgExpr::Expr(_)) => continue,
            FunctionArg::Named {
                arg: FunctionArgExpr::Expr(value),
                ..
            } if is_generator && is_alone => take(value),
            _ => return Err(unusual("* or a named argument")),
        };
        *argument = FunctionArg::Unnamed(value.into());
    }
    match (name.as_str(), call.within_group.as_mut_slice()) {
        (_, []) => {}
        ("listagg" | "string_agg", _) => {
            list.clauses
                .push(FunctionArgumentClause::OrderBy(std::mem::take(
                    &mut call.within_group,
                )))
        }
        ("percentile_cont" | "percentile_disc" | "mode", [key]) => {
            let is_descending = Expr::value(Value::Boolean(key.options.asc == Some(false)));
            list.args
                .insert(0, FunctionArg::Unnamed(take(&mut key.expr).into()));
            list.args.push(FunctionArg::Unnamed(is_descending.into()));
            call.within_group.clear();
            call.name = vec![Ident::new(name.to_uppercase())].into();
        }
        _ => return Err(unusual("WITHIN GROUP")),
    }
    Ok(())
}
