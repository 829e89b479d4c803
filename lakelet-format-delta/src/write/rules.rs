//! A table's constraints, and its generated, default and identity columns.

use std::sync::Arc;

use lakelet_core::write::{Identity, Rule};
use lakelet_core::{Error, Result};
use serde_json::Value;

use crate::definition::{Definition, HIGH_WATER_MARK, members_of};
use crate::snapshot::Snapshot;

pub(super) fn of(table: &Snapshot) -> Result<Vec<Rule>> {
    let mut schema = Definition::of(table)?.schema;
    let mut checks = Vec::from_iter(table.properties().iter().filter_map(|(key, condition)| {
        Some((
            key.strip_prefix("delta.constraints.")?.to_owned(),
            Some(condition.clone()),
        ))
    }));
    checks.sort();
    members_of(&mut schema, &mut |member| {
        if let Some(text) = member["metadata"]["delta.invariants"].as_str() {
            let invariant = serde_json::from_str::<Value>(text).unwrap_or_default();
            let condition = invariant["expression"]["expression"]
                .as_str()
                .map(str::to_owned);
            checks.push((
                member["name"].as_str().unwrap_or_default().to_owned(),
                condition,
            ));
        }
    });
    let check = |(name, condition): (String, Option<String>)| {
        let condition = condition
            .ok_or_else(|| Error::corrupt(format!("the invariant of `{name}` is damaged")))?;
        Ok(Rule::Check { name, condition })
    };
    let mut rules = checks.into_iter().map(check).collect::<Result<Vec<_>>>()?;

    for (column, field) in schema["fields"]
        .as_array()
        .into_iter()
        .flatten()
        .enumerate()
    {
        let notes = &field["metadata"];
        let text = |key: &str| notes[key].as_str().map(str::to_owned);
        rules.extend(text("delta.generationExpression").map(|text| Rule::Generated(column, text)));
        rules.extend(text("CURRENT_DEFAULT").map(|text| Rule::Default(column, text)));
        if notes.get("delta.identity.start").is_some() {
            let damaged = || {
                Error::corrupt(format!(
                    "the identity of column {} is damaged",
                    field["name"]
                ))
            };
            rules.push(Rule::Identity(
                column,
                Arc::new(identity(notes).ok_or_else(damaged)?),
            ));
        }
    }
    Ok(rules)
}

fn identity(notes: &Value) -> Option<Identity> {
    let number = |key: &str| {
        notes[key]
            .as_i64()
            .or_else(|| notes[key].as_str()?.parse().ok())
    };
    let start = i128::from(number("delta.identity.start")?);
    let step = number("delta.identity.step").filter(|step| *step != 0)?;
    // The mark need not be one of the column's own numbers.
    let taken = number(HIGH_WATER_MARK).map_or(0, |mark| {
        let distance = (i128::from(mark) - start) * i128::from(step.signum());
        (distance.div_euclid(step.unsigned_abs().into()) + 1).max(0)
    });
    let takes_values = notes["delta.identity.allowExplicitInsert"] == true;
    Some(Identity::new(
        start + taken * i128::from(step),
        step,
        takes_values,
    ))
}

/// The table's `metaData` action with the numbers that have been handed out, if any have.
pub(super) fn with_new_marks(table: &Snapshot, rules: &[Rule]) -> Result<Option<Value>> {
    let marks = Vec::from_iter(rules.iter().filter_map(|rule| match rule {
        Rule::Identity(column, identity) => Some((*column, identity.last()?)),
        _ => None,
    }));
    if marks.is_empty() {
        return Ok(None);
    }
    let mut definition = Definition::of(table)?;
    for (column, last) in marks {
        definition.schema["fields"][column]["metadata"][HIGH_WATER_MARK] = last.into();
    }
    Ok(Some(definition.into_actions().1))
}
