//! Finds the cheapest order for a graph's joins, and the side of each to build a hash table from.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use datafusion::arrow::datatypes::Schema;

use super::estimate::{Estimate, bytes_per_row, key_count};
use super::join_graph::{InputSet, JoinGraph, Origin};
use super::selectivity::selectivity;

/// Every order of this many inputs is tried. Of more, the smallest joins are first made greedily.
const EXHAUSTIVE_INPUTS: usize = 9;

/// Costs for a row, where reading it from a table costs 1.
const BUILD: f64 = 4.0;
/// A built row's bytes are held, copied, and then fetched at random.
const BUILT_BYTE: f64 = 1.0 / 16.0;
const PROBE: f64 = 1.0;
const OUTPUT: f64 = 2.0;
/// The share of a side's work that is left when a filter passes none of its rows.
const UNSAVED: f64 = 0.2;

/// What is left of some work when a filter passes this share of its rows.
pub(super) fn filtered(work: f64, share: f64) -> f64 {
    work * (UNSAVED + (1.0 - UNSAVED) * share)
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Cost {
    pub(super) rows: f64,
    row_bytes: f64,
    /// Of the rows that flow through all the probes, which the keys of later joins thin out.
    streamed: f64,
    /// Of the built sides.
    built: f64,
}

impl Cost {
    pub(super) fn of(input: &Estimate, schema: &Schema) -> Self {
        Self {
            rows: input.rows,
            row_bytes: bytes_per_row(schema),
            streamed: input.work,
            built: 0.0,
        }
    }

    /// `filters` tells whether the probing side may skip the rows that have no match.
    pub(super) fn of_join(build: Self, probe: Self, matches: f64, filters: bool) -> Self {
        let matched = if filters {
            (matches / probe.rows).min(1.0)
        } else {
            1.0
        };
        let reading = filtered(probe.streamed, matched);
        Self {
            rows: matches,
            row_bytes: build.row_bytes + probe.row_bytes,
            streamed: reading + probe.rows * matched * PROBE + matches * OUTPUT,
            built: probe.built
                + build.total()
                + build.rows * (BUILD + build.row_bytes * BUILT_BYTE),
        }
    }

    pub(super) fn total(self) -> f64 {
        self.streamed + self.built
    }
}

pub(super) struct Tree {
    pub(super) inputs: InputSet,
    pub(super) cost: Cost,
    /// The built side and the probing side, unless it is one input.
    pub(super) sides: Option<(Rc<Tree>, Rc<Tree>)>,
}

/// `None` if the inputs are not all connected by keys.
pub(super) fn cheapest(graph: &JoinGraph, estimates: &[Estimate]) -> Option<Rc<Tree>> {
    let sizes = Sizes::new(graph, estimates);
    let leaf = |(input, estimate): (usize, &Estimate)| {
        Rc::new(Tree {
            inputs: 1 << input,
            cost: Cost::of(estimate, &graph.inputs[input].schema()),
            sides: None,
        })
    };
    let mut parts = Vec::from_iter(estimates.iter().enumerate().map(leaf));
    let mut known_rows = HashMap::new();
    while parts.len() > EXHAUSTIVE_INPUTS {
        let pairs = (parts.iter().enumerate())
            .flat_map(|(index, a)| parts[..index].iter().map(move |b| (a, b)))
            .filter(|(a, b)| sizes.connects(a.inputs, b.inputs));
        let sized = pairs.map(|(a, b)| {
            let rows = known_rows.entry(a.inputs | b.inputs);
            (a, b, *rows.or_insert_with_key(|inputs| sizes.rows(*inputs)))
        });
        let (a, b, rows) = sized.min_by(|one, other| one.2.total_cmp(&other.2))?;
        let smallest = join(a, b, rows);
        parts.retain(|part| part.inputs & smallest.inputs == 0);
        parts.push(Rc::new(smallest));
    }

    // By the set of parts that it joins.
    let mut best: Vec<Option<Rc<Tree>>> = vec![None; 1 << parts.len()];
    for set in 1..best.len() {
        if set.is_power_of_two() {
            best[set] = Some(Rc::clone(&parts[set.trailing_zeros() as usize]));
            continue;
        }
        let subsets = std::iter::successors(Some(set), |subset| {
            subset.checked_sub(1).map(|less| less & set)
        });
        let mut rows = None;
        let splits = (subsets.filter(|subset| *subset < set ^ subset))
            .filter_map(|subset| best[subset].as_ref().zip(best[set ^ subset].as_ref()))
            .filter(|(a, b)| sizes.connects(a.inputs, b.inputs))
            .map(|(a, b)| {
                let rows = rows.get_or_insert_with(|| sizes.rows(a.inputs | b.inputs));
                join(a, b, *rows)
            });
        best[set] = splits.min_by(by_cost).map(Rc::new);
    }
    best.pop()?
}

fn join(a: &Rc<Tree>, b: &Rc<Tree>, rows: f64) -> Tree {
    let with_sides = |build: &Rc<Tree>, probe: &Rc<Tree>| Tree {
        inputs: a.inputs | b.inputs,
        cost: Cost::of_join(build.cost, probe.cost, rows, true),
        sides: Some((Rc::clone(build), Rc::clone(probe))),
    };
    std::cmp::min_by(with_sides(a, b), with_sides(b, a), by_cost)
}

fn by_cost(a: &Tree, b: &Tree) -> std::cmp::Ordering {
    a.cost.total().total_cmp(&b.cost.total())
}

/// How many rows the join of any of the inputs has, whatever its order.
struct Sizes<'a> {
    estimates: &'a [Estimate],
    /// The inputs that each class has columns of.
    classes: Vec<InputSet>,
    /// Those with the most keys first.
    edges: Vec<Edge>,
    /// The inputs that each tests, and the share of rows that it passes.
    conditions: Vec<(InputSet, f64)>,
}

/// Two inputs that have keys in common.
struct Edge {
    ends: InputSet,
    classes: Vec<usize>,
    keys: f64,
}

impl<'a> Sizes<'a> {
    fn new(graph: &JoinGraph, estimates: &'a [Estimate]) -> Self {
        let values_of = |origin: &Origin| estimates[origin.input].columns[origin.position];
        let values = Vec::from_iter(graph.columns.iter().map(values_of));
        let mut shared = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (number, class) in graph.classes.iter().enumerate() {
            let pairs_with = |b| class.range(..b).map(move |a| (a, b));
            for (&a, &b) in class.iter().flat_map(pairs_with) {
                let ends = (graph.columns[a].input, graph.columns[b].input);
                if ends.0 != ends.1 {
                    (shared.entry(ends).or_default()).insert(number, (values[a], values[b]));
                }
            }
        }
        let edge = |((a, b), keys): ((usize, usize), BTreeMap<_, _>)| Edge {
            ends: 1 << a | 1 << b,
            classes: keys.keys().copied().collect(),
            keys: key_count(
                &estimates[a],
                &estimates[b],
                &Vec::from_iter(keys.into_values()),
            ),
        };
        let mut edges = Vec::from_iter(shared.into_iter().map(edge));
        edges.sort_by(|a, b| b.keys.total_cmp(&a.keys));

        let condition = |test| (graph.inputs_tested_by(test), selectivity(test, &values));
        let inputs_of = |class: &BTreeSet<usize>| graph.inputs_of(class.clone());
        Self {
            estimates,
            classes: graph.classes.iter().map(inputs_of).collect(),
            edges,
            conditions: graph.conditions.iter().map(condition).collect(),
        }
    }

    fn connects(&self, a: InputSet, b: InputSet) -> bool {
        (self.classes.iter()).any(|inputs| inputs & a != 0 && inputs & b != 0)
    }

    fn rows(&self, inputs: InputSet) -> f64 {
        // Logarithms, since the product of many row counts overflows.
        let joined = (0..self.estimates.len()).filter(|input| inputs >> input & 1 == 1);
        let mut rows: f64 = joined.map(|input| self.estimates[input].rows.ln()).sum();

        // An edge counts for the keys that earlier edges have not already made equal.
        let mut equal: Vec<Vec<InputSet>> = vec![Vec::new(); self.classes.len()];
        for edge in self.edges.iter().filter(|edge| edge.ends & !inputs == 0) {
            let is_new = |class: &&usize| unite(&mut equal[**class], edge.ends);
            let new = edge.classes.iter().filter(is_new).count();
            rows -= edge.keys.ln() * new as f64 / edge.classes.len() as f64;
        }
        let conditions = self.conditions.iter();
        let conditions = conditions.filter(|(tested, _)| tested & !inputs == 0);
        (rows.exp() * conditions.map(|(_, share)| share).product::<f64>()).clamp(1.0, 1e30)
    }
}

/// Merges the groups that `ends` are in. False if they were in one already.
fn unite(groups: &mut Vec<InputSet>, ends: InputSet) -> bool {
    if groups.iter().any(|group| group & ends == ends) {
        return false;
    }
    let touched = groups.extract_if(.., |group| *group & ends != 0);
    let merged = touched.fold(ends, |merged, group| merged | group);
    groups.push(merged);
    true
}
