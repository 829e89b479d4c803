//! The functions of the session's dialect, from the tables that define them.

use std::collections::BTreeSet;

use lakelet_dialects::foreign::{Dialect, Listed, list_functions};

use crate::scope::Scope;

pub(super) fn listed(scope: &Scope) -> BTreeSet<Listed> {
    if let Some(dialect) = scope.dialect() {
        return list_functions(dialect).into_iter().collect();
    }
    let state = &scope.datafusion;
    let scalars = state
        .scalar_functions()
        .iter()
        .map(|(name, function)| (name, "scalar", function.documentation()));
    let aggregates = state
        .aggregate_functions()
        .iter()
        .map(|(name, function)| (name, "aggregate", function.documentation()));
    let windows = state
        .window_functions()
        .iter()
        .map(|(name, function)| (name, "window", function.documentation()));
    let tables = state
        .table_functions()
        .keys()
        .map(|name| (name, "table", None));
    let own = scalars
        .chain(aggregates)
        .chain(windows)
        .chain(tables)
        .filter(|(name, ..)| name.starts_with(char::is_lowercase));
    let mut all = BTreeSet::from_iter(own.map(|(name, kind, described)| {
        Listed {
            name: name.clone(),
            kind,
            arguments: described
                .and_then(|it| it.arguments.as_ref())
                .map_or(String::new(), |all| {
                    Vec::from_iter(all.iter().map(|(name, _)| name.as_str())).join(", ")
                }),
        }
    }));
    let taken = BTreeSet::from_iter(all.iter().map(|function| function.name.clone()));
    all.extend(
        [Dialect::Trino, Dialect::Spark]
            .into_iter()
            .flat_map(list_functions)
            .filter(|lent| !taken.contains(&lent.name)),
    );
    all
}
