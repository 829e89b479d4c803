//! Joins the tables of a FROM clause.

use datafusion::common::JoinType::{
    self, Full, Inner, Left, LeftAnti, LeftSemi, Right, RightAnti, RightSemi,
};
use datafusion::logical_expr::{Expr, Operator};
use datafusion::sql::sqlparser::ast::{
    Join, JoinConstraint, JoinOperator, TableFactor, TableWithJoins,
};
use lakelet_core::{Error, Result};

use super::grouping::forbid_aggregates;
use super::scope::Level;
use super::subqueries::{self, Subquery};
use super::{Named, Planner, Relation, Scope, refusal, refuse_if};
use crate::conditions::all;

impl Planner<'_> {
    /// A comma binds less tightly than JOIN.
    pub(super) fn from(&mut self, tables: &[TableWithJoins]) -> Result<Relation> {
        let mut whole: Option<Relation> = None;
        for table @ TableWithJoins { relation, joins } in tables {
            // What is lateral needs the tables before the comma at its left.
            let mut rows = match whole.take_if(|_| has_lateral(table)) {
                Some(left) => {
                    let mut kinds = joins.iter().map(kind_of);
                    let keeps_right = kinds.any(|kind| matches!(kind, Ok((Right | Full, _))));
                    refuse_if(keeps_right, "LATERAL beside a RIGHT or FULL JOIN")?;
                    self.joined(left, Inner, relation, &JoinConstraint::None)?
                }
                None => self.table_factor(relation)?,
            };
            for join in joins {
                rows = self.join(rows, join)?;
            }
            whole = Some(match whole {
                Some(left) => self.pair(left, Inner, rows, Vec::new(), &JoinConstraint::None)?,
                None => rows,
            });
        }
        Ok(whole.unwrap_or_else(Relation::one_row))
    }

    pub(super) fn join(&mut self, left: Relation, join: &Join) -> Result<Relation> {
        let (kind, constraint) = kind_of(join)?;
        self.joined(left, kind, &join.relation, constraint)
    }

    fn joined(
        &mut self,
        left: Relation,
        kind: JoinType,
        right: &TableFactor,
        constraint: &JoinConstraint,
    ) -> Result<Relation> {
        if !is_lateral(right) {
            let right = self.table_factor(right)?;
            return self.pair(left, kind, right, Vec::new(), constraint);
        }
        self.levels.push(Level::new(Scope::of(&left.columns)));
        let right = self.table_factor(right)?;
        let arguments = self
            .levels
            .pop()
            .map(|level| level.arguments)
            .unwrap_or_default();
        self.pair(left, kind, right, arguments, constraint)
    }

    /// The right side has a parameter for each of the `arguments`, which are over the left.
    pub(super) fn pair(
        &mut self,
        mut left: Relation,
        kind: JoinType,
        right: Relation,
        arguments: Vec<super::Value>,
        constraint: &JoinConstraint,
    ) -> Result<Relation> {
        let is_taken = |name: &str| left.plan.schema().has_column_with_unqualified_name(name);
        let (plan, changes) = self.names.rename(right.plan, is_taken)?;
        let mut right = Relation::rebased(plan, right.columns, &changes)?;
        let condition = match constraint {
            JoinConstraint::None => None,
            JoinConstraint::On(condition) => {
                let scope = Scope::of(&[&left.columns[..], &right.columns].concat());
                let condition = self.condition(condition, &scope)?;
                forbid_aggregates(&condition, "ON")?;
                Some(condition)
            }
            JoinConstraint::Using(keys) => {
                let keys = Vec::from_iter(keys.iter().map(|key| match key.0.as_slice() {
                    [part] if let Some(name) = part.as_ident() => name.value.clone(),
                    _ => key.to_string(),
                }));
                self.merge(&mut left.columns, kind, &mut right.columns, &keys)?
            }
            JoinConstraint::Natural => {
                let names = left.visible().into_iter().map(|column| column.name);
                let others = right.visible();
                let keys = Vec::from_iter(
                    names.filter(|name| others.iter().any(|other| other.name == *name)),
                );
                self.merge(&mut left.columns, kind, &mut right.columns, &keys)?
            }
        };
        let columns = match kind {
            LeftSemi | LeftAnti => left.columns,
            RightSemi | RightAnti => right.columns,
            _ => [left.columns, right.columns].concat(),
        };
        let right = Subquery::new(right.plan, arguments)?;
        let plan = subqueries::join(left.plan, kind, right, condition, &mut self.names)?;
        Ok(Relation { plan, columns })
    }

    /// Gives the condition of USING, and makes each pair of keys one column, in the left one's place.
    fn merge(
        &self,
        left: &mut Vec<Named>,
        kind: JoinType,
        right: &mut [Named],
        keys: &[String],
    ) -> Result<Option<Expr>> {
        let mut conditions = Vec::new();
        for (position, key) in keys.iter().enumerate() {
            let ours = key_in(left, key, "left")?;
            let theirs = key_in(right, key, "right")?;
            let pair = [left[ours].value.clone(), right[theirs].value.clone()];
            conditions.push(match self.around.dialect {
                Some(dialect) => dialect.operation("=", &pair, self.around.state)?.expr,
                None => self.compare(pair[0].clone(), Operator::Eq, pair[1].clone())?,
            });
            let [of_left, of_right] = pair;
            let value = match kind {
                Inner | Left => of_left,
                Right => of_right,
                Full => self.coalesce(vec![of_left, of_right])?,
                _ => continue,
            };
            let merged = Named::new(&left[ours].label, value);
            left[ours].is_merged = true;
            right[theirs].is_merged = true;
            // The other engines put the keys first.
            left.insert(
                if self.around.dialect.is_some() {
                    position
                } else {
                    ours
                },
                merged,
            );
        }
        Ok(all(conditions))
    }
}

fn key_in(columns: &[Named], key: &str, side: &str) -> Result<usize> {
    let mut found = (0..columns.len())
        .filter(|index| !columns[*index].is_merged && columns[*index].name == key);
    let count = match (found.next(), found.next()) {
        (Some(position), None) => return Ok(position),
        (None, _) => "no column",
        _ => "more than one column",
    };
    Err(Error::invalid(format!("the {side} side of the join has {count} `{key}`")).about(key))
}

fn has_lateral(table: &TableWithJoins) -> bool {
    is_lateral(&table.relation) || table.joins.iter().any(|join| is_lateral(&join.relation))
}

fn is_lateral(factor: &TableFactor) -> bool {
    match factor {
        TableFactor::Derived { lateral, .. } | TableFactor::Function { lateral, .. } => *lateral,
        TableFactor::NestedJoin {
            table_with_joins, ..
        } => has_lateral(table_with_joins),
        other => matches!(other, TableFactor::UNNEST { .. }),
    }
}

fn kind_of(join: &Join) -> Result<(JoinType, &JoinConstraint)> {
    use JoinOperator as Op;
    Ok(match &join.join_operator {
        _ if join.global => return Err(refusal("GLOBAL JOIN")),
        Op::Join(on) | Op::Inner(on) | Op::CrossJoin(on) => (Inner, on),
        Op::Left(on) | Op::LeftOuter(on) => (Left, on),
        Op::Right(on) | Op::RightOuter(on) => (Right, on),
        Op::FullOuter(on) => (Full, on),
        Op::Semi(on) | Op::LeftSemi(on) => (LeftSemi, on),
        Op::Anti(on) | Op::LeftAnti(on) => (LeftAnti, on),
        Op::RightSemi(on) => (RightSemi, on),
        Op::RightAnti(on) => (RightAnti, on),
        _ => return Err(refusal(format!("`{}`", join.to_string().trim()))),
    })
}
