//! Joins the tables of a FROM clause.

use datafusion::common::JoinType;
use datafusion::logical_expr::{Expr, Operator};
use datafusion::sql::sqlparser::ast::{
    Join, JoinConstraint, JoinOperator, TableFactor, TableWithJoins,
};
use lakelet_core::{Error, Result};

use super::grouping::forbid_aggregates;
use super::scope::Level;
use super::steps::one_row;
use super::subqueries::{self, Subquery};
use super::{Named, Planner, Relation, Scope, refusal, refuse_any};
use crate::conditions::all;

impl Planner<'_> {
    /// A comma binds less tightly than JOIN.
    pub(super) fn from(&mut self, tables: &[TableWithJoins]) -> Result<Relation> {
        let mut whole: Option<Relation> = None;
        for TableWithJoins { relation, joins } in tables {
            // What is lateral needs the tables before the comma at its left.
            let mut factors = joins.iter().map(|join| &join.relation).chain([relation]);
            let mut rows = match whole.take_if(|_| factors.any(is_lateral)) {
                Some(left) => {
                    let keeps_right =
                        |join| matches!(kind_of(join), Ok((JoinType::Right | JoinType::Full, _)));
                    refuse_any([(
                        joins.iter().any(keeps_right),
                        "LATERAL beside a RIGHT or FULL JOIN",
                    )])?;
                    self.joined(left, JoinType::Inner, relation, &JoinConstraint::None)?
                }
                None => self.table_factor(relation)?,
            };
            for join in joins {
                rows = self.join(rows, join)?;
            }
            whole = Some(match whole {
                Some(left) => self.pair(
                    left,
                    JoinType::Inner,
                    rows,
                    Vec::new(),
                    &JoinConstraint::None,
                )?,
                None => rows,
            });
        }
        Ok(whole.unwrap_or_else(|| Relation {
            plan: one_row(),
            columns: Vec::new(),
        }))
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
        let arguments = self.levels.pop().map(|it| it.arguments).unwrap_or_default();
        self.pair(left, kind, right, arguments, constraint)
    }

    /// The right side has a parameter for each of the `arguments`, which are over the left.
    fn pair(
        &mut self,
        mut left: Relation,
        kind: JoinType,
        right: Relation,
        arguments: Vec<super::Value>,
        constraint: &JoinConstraint,
    ) -> Result<Relation> {
        let (plan, changes) = self
            .names
            .rename(right.plan, |name| left.has_plan_column(name))?;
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
                let (names, others) = (
                    left.visible().into_iter().map(|it| it.name),
                    right.visible(),
                );
                let keys =
                    Vec::from_iter(names.filter(|name| others.iter().any(|it| it.name == *name)));
                self.merge(&mut left.columns, kind, &mut right.columns, &keys)?
            }
        };
        let columns = match kind {
            JoinType::LeftSemi | JoinType::LeftAnti => left.columns,
            JoinType::RightSemi | JoinType::RightAnti => right.columns,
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
        use JoinType::*;
        let mut conditions = Vec::new();
        for key in keys {
            let (ours, theirs) = (key_in(left, key, "left")?, key_in(right, key, "right")?);
            let pair = [left[ours].value.clone(), right[theirs].value.clone()];
            conditions.push(match self.around.dialect {
                Some(dialect) => dialect.operation("=", &pair)?.expr,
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
            (left[ours].is_merged, right[theirs].is_merged) = (true, true);
            left.insert(ours, merged);
        }
        Ok(all(conditions))
    }
}

fn key_in(columns: &[Named], key: &str, side: &str) -> Result<usize> {
    let mut found =
        (0..columns.len()).filter(|it| !columns[*it].is_merged && columns[*it].name == key);
    let count = match (found.next(), found.next()) {
        (Some(position), None) => return Ok(position),
        (None, _) => "no column",
        _ => "more than one column",
    };
    Err(Error::invalid(format!("the {side} side of the join has {count} `{key}`")).about(key))
}

fn is_lateral(factor: &TableFactor) -> bool {
    match factor {
        TableFactor::Derived { lateral, .. } | TableFactor::Function { lateral, .. } => *lateral,
        TableFactor::NestedJoin {
            table_with_joins: inner,
            ..
        } => inner
            .joins
            .iter()
            .map(|it| &it.relation)
            .chain([&inner.relation])
            .any(is_lateral),
        other => matches!(other, TableFactor::UNNEST { .. }),
    }
}

fn kind_of(join: &Join) -> Result<(JoinType, &JoinConstraint)> {
    use JoinOperator as Op;
    Ok(match &join.join_operator {
        _ if join.global => return Err(refusal("GLOBAL JOIN")),
        Op::Join(on) | Op::Inner(on) | Op::CrossJoin(on) => (JoinType::Inner, on),
        Op::Left(on) | Op::LeftOuter(on) => (JoinType::Left, on),
        Op::Right(on) | Op::RightOuter(on) => (JoinType::Right, on),
        Op::FullOuter(on) => (JoinType::Full, on),
        Op::Semi(on) | Op::LeftSemi(on) => (JoinType::LeftSemi, on),
        Op::Anti(on) | Op::LeftAnti(on) => (JoinType::LeftAnti, on),
        Op::RightSemi(on) => (JoinType::RightSemi, on),
        Op::RightAnti(on) => (JoinType::RightAnti, on),
        _ => return Err(refusal(format!("`{}`", join.to_string().trim()))),
    })
}
