//! Puts a graph's joins together again, in a chosen order.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::{JoinType, internal_datafusion_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::physical_expr::{PhysicalExpr, conjunction_opt};
use datafusion::physical_plan::joins::HashJoinExecBuilder;
use datafusion::physical_plan::joins::utils::{JoinFilter, JoinOn};
use datafusion::physical_plan::projection::ProjectionExec;
use lakelet_core::expressions::{column, columns_of, with_columns_replaced};

use super::estimate::Estimate;
use super::join_graph::{InputSet, JoinGraph};
use super::join_order::Tree;
use super::joins::{Methods, Planned};

/// A part of the tree, and the graph's numbers for its columns.
struct Part {
    planned: Planned,
    inputs: InputSet,
    columns: Vec<usize>,
}

impl Part {
    fn position(&self, wanted: usize) -> Result<usize> {
        (self.columns.iter().position(|column| *column == wanted)).ok_or_else(lost)
    }

    fn column(&self, wanted: usize) -> Result<Arc<dyn PhysicalExpr>> {
        Ok(column(&self.planned.plan.schema(), self.position(wanted)?))
    }

    fn project<'a>(self, named: impl IntoIterator<Item = (usize, &'a String)>) -> Result<Self> {
        let (columns, names): (Vec<_>, Vec<_>) = named.into_iter().unzip();
        let exprs = (columns.iter().zip(names))
            .map(|(column, name)| Ok((self.column(*column)?, name.clone())));
        let exprs = exprs.collect::<Result<Vec<_>>>()?;
        let plan = Arc::new(ProjectionExec::try_new(exprs, self.planned.plan)?);
        Ok(Self {
            planned: Planned::new(plan, &[self.planned.estimate]),
            inputs: self.inputs,
            columns,
        })
    }
}

fn lost() -> DataFusionError {
    internal_datafusion_err!("reordering joins lost a column")
}

pub(super) struct Assembly<'a> {
    pub(super) graph: &'a JoinGraph,
    /// In place of the graph's own.
    pub(super) inputs: &'a [Planned],
    pub(super) methods: &'a Methods<'a>,
}

impl Assembly<'_> {
    /// A plan with the graph's output, under the names of `schema`.
    pub(super) fn plan(&self, tree: &Tree, schema: &Schema) -> Result<Planned> {
        let names = schema.fields().iter().map(|field| field.name());
        let named = self.graph.output.iter().copied().zip(names);
        Ok(self.part(tree)?.project(named)?.planned)
    }

    fn part(&self, tree: &Tree) -> Result<Part> {
        let Some((build, probe)) = &tree.sides else {
            let input = tree.inputs.trailing_zeros() as usize;
            let is_own = |column: &usize| self.graph.columns[*column].input == input;
            return Ok(Part {
                planned: self.inputs[input].clone(),
                inputs: tree.inputs,
                columns: (0..self.graph.columns.len()).filter(is_own).collect(),
            });
        };
        let build = self.narrow_part(build)?;
        let probe = self.narrow_part(probe)?;
        let sides = [&build, &probe].map(|side| side.planned.estimate.clone());
        let left = &build.planned.plan;
        let right = &probe.planned.plan;
        let keys = self.keys(&build, &probe)?;
        let join = HashJoinExecBuilder::new(left.clone(), right.clone(), keys, JoinType::Inner)
            .with_filter(self.filter(&build, &probe)?)
            .build_exec()?;
        let estimate = Estimate {
            rows: tree.cost.rows,
            work: tree.cost.total(),
            ..Estimate::of(&join, &sides)
        };
        let plan = self.methods.building_left(join, &sides)?;
        Ok(Part {
            planned: Planned { plan, estimate },
            inputs: tree.inputs,
            columns: [build.columns, probe.columns].concat(),
        })
    }

    /// With only the columns that later joins or the output use.
    fn narrow_part(&self, tree: &Tree) -> Result<Part> {
        let graph = self.graph;
        let part = self.part(tree)?;
        let reaches_out = |inputs: InputSet| inputs & !part.inputs != 0;
        let mut used = BTreeSet::from_iter(graph.output.iter().copied());
        for class in &graph.classes {
            if reaches_out(graph.inputs_of(class.clone())) {
                used.extend(self.standing_for(class, part.inputs));
            }
        }
        let pending =
            (graph.conditions.iter()).filter(|test| reaches_out(graph.inputs_tested_by(test)));
        used.extend(pending.flat_map(columns_of));

        let mut kept = part.columns.clone();
        kept.retain(|column| used.contains(column));
        if tree.sides.is_none() || kept.len() == part.columns.len() {
            return Ok(part);
        }
        let named = |column: usize| (column, graph.columns[column].field.name());
        part.project(kept.into_iter().map(named))
    }

    /// The columns of a class that a later join must compare. A join among these inputs has made
    /// all of them equal, unless they are all of one input.
    fn standing_for(&self, class: &BTreeSet<usize>, inputs: InputSet) -> Vec<usize> {
        let mut members = self.graph.members(class, inputs);
        if !self.graph.inputs_of(members.clone()).is_power_of_two() {
            members.truncate(1);
        }
        members
    }

    fn keys(&self, build: &Part, probe: &Part) -> Result<JoinOn> {
        let mut pairs = BTreeSet::new();
        for class in &self.graph.classes {
            let built = self.standing_for(class, build.inputs);
            let probing = self.standing_for(class, probe.inputs);
            if let (Some(first_built), Some(first_probing)) = (built.first(), probing.first()) {
                pairs.extend(built.iter().map(|column| (*column, *first_probing)));
                pairs.extend(probing.iter().map(|column| (*first_built, *column)));
            }
        }
        let key = |(a, b)| Ok((build.column(a)?, probe.column(b)?));
        pairs.into_iter().map(key).collect()
    }

    /// The conditions that this join is the first to have all the columns of.
    fn filter(&self, build: &Part, probe: &Part) -> Result<Option<JoinFilter>> {
        let is_due = |condition: &&Arc<dyn PhysicalExpr>| {
            let tested = self.graph.inputs_tested_by(condition);
            let was_due =
                |side: &Part| tested & !side.inputs == 0 && !side.inputs.is_power_of_two();
            tested & !(build.inputs | probe.inputs) == 0 && !was_due(build) && !was_due(probe)
        };
        let Some(due) = conjunction_opt(self.graph.conditions.iter().filter(is_due).cloned())
        else {
            return Ok(None);
        };
        let (built, probing): (Vec<_>, Vec<_>) =
            (columns_of(&due).into_iter()).partition(|column| build.columns.contains(column));
        let positions = |side: &Part, columns: &[usize]| {
            (columns.iter().map(|column| side.position(*column))).collect::<Result<Vec<_>>>()
        };
        let sources = JoinFilter::build_column_indices(
            positions(build, &built)?,
            positions(probe, &probing)?,
        );
        let tested = [built, probing].concat();
        let field = |column: &usize| self.graph.columns[*column].field.clone();
        let schema = Schema::new(Vec::from_iter(tested.iter().map(field)));
        let expression = with_columns_replaced(&due, |wanted| {
            let position = tested.iter().position(|other| *other == wanted)?;
            Some(column(&schema, position))
        });
        let expression = expression.ok_or_else(lost)?;
        Ok(Some(JoinFilter::new(expression, sources, Arc::new(schema))))
    }
}
