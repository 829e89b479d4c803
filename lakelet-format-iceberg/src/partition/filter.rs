//! Turns a query's filters on columns into one on the partition values of a spec.
//!
//! The result may pass partitions that hold no wanted row, but never fails one that does.

use std::mem::discriminant;
use std::ops::Bound::{self, Excluded, Included, Unbounded};

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::{BinaryExpr, Expr, Like, Operator};
use iceberg::spec::Transform;
use lakelet_core::scan::range_of_like;

use super::transform::{self, Span, point};
use crate::literal::Literal;
use crate::manifest::FieldSummary;
use crate::partition_spec::PartitionSpec;
use crate::schema::Columns;

#[derive(Debug)]
pub(crate) enum PartitionFilter {
    All(Vec<Self>),
    Any(Vec<Self>),
    /// On the partition field at this position, whose values have this type.
    Test(usize, DataType, Test),
}

#[derive(Debug)]
pub(crate) enum Test {
    IsNull,
    /// The value is not NULL, and is in one of these.
    Within(Vec<Span>),
}

const ANY_PARTITION: PartitionFilter = PartitionFilter::All(Vec::new());

impl PartitionFilter {
    pub(crate) fn new(filters: &[Expr], columns: &Columns, spec: &PartitionSpec) -> Self {
        let projector = Projector { columns, spec };
        let parts = filters.iter().map(|filter| projector.project(filter));
        Self::All(parts.collect())
    }

    /// Whether a file with these partition values may hold a wanted row.
    pub(crate) fn passes(&self, partition: &[Option<Literal>]) -> bool {
        self.evaluate(&|field, _, test| match (test, &partition[field]) {
            (Test::IsNull, value) => value.is_none(),
            (Test::Within(_), None) => false,
            (Test::Within(spans), value) => overlap(spans, value.as_ref(), value.as_ref()),
        })
    }

    /// Whether a manifest with these summaries may list such a file.
    pub(crate) fn passes_some_of(&self, summaries: &[FieldSummary]) -> bool {
        self.evaluate(
            &|field, data_type, test| match (test, summaries.get(field)) {
                (_, None) => true,
                (Test::IsNull, Some(summary)) => summary.contains_null,
                (Test::Within(spans), Some(summary)) => {
                    let [lower, upper] = [&summary.lower, &summary.upper]
                        .map(|bound| Literal::from_bound(bound.as_ref()?, data_type));
                    overlap(spans, lower.as_ref(), upper.as_ref())
                }
            },
        )
    }

    fn evaluate(&self, passes: &impl Fn(usize, &DataType, &Test) -> bool) -> bool {
        match self {
            Self::All(parts) => parts.iter().all(|part| part.evaluate(passes)),
            Self::Any(parts) => parts.iter().any(|part| part.evaluate(passes)),
            Self::Test(field, data_type, test) => passes(*field, data_type, test),
        }
    }
}

/// Whether a span may hold a value from `least` to `greatest`, where those are known.
fn overlap(spans: &[Span], least: Option<&Literal>, greatest: Option<&Literal>) -> bool {
    use std::cmp::Ordering::{self, Greater, Less};
    let is_beyond = |value: Option<&Literal>, side: Ordering, limit: &Bound<Literal>| {
        let order = |limit: &Literal| {
            let value = value.filter(|value| discriminant(*value) == discriminant(limit));
            value.map(|value| value.cmp(limit))
        };
        match limit {
            Included(limit) => order(limit) == Some(side),
            Excluded(limit) => order(limit).is_some_and(|order| order != side.reverse()),
            Unbounded => false,
        }
    };
    (spans.iter())
        .any(|(low, high)| !is_beyond(greatest, Less, low) && !is_beyond(least, Greater, high))
}

struct Projector<'a> {
    columns: &'a Columns,
    spec: &'a PartitionSpec,
}

impl Projector<'_> {
    fn project(&self, filter: &Expr) -> PartitionFilter {
        match filter {
            Expr::BinaryExpr(BinaryExpr { op, .. }) if op.is_logic_operator() => {
                let parts = operands(filter, *op).map(|part| self.project(part));
                match op {
                    Operator::And => PartitionFilter::All(parts.collect()),
                    _ => PartitionFilter::Any(parts.collect()),
                }
            }
            _ => match self.test_on_column(filter) {
                Some((column, test)) => self.project_test(column, &test),
                None => ANY_PARTITION,
            },
        }
    }

    /// A test that every row which passes the filter also passes, and the position of its column.
    fn test_on_column(&self, filter: &Expr) -> Option<(usize, Test)> {
        let (column, spans) = match filter {
            Expr::IsNull(column) => return Some((self.column(column)?, Test::IsNull)),
            Expr::IsNotNull(column) => (self.column(column)?, vec![(Unbounded, Unbounded)]),
            Expr::Column(_) => (self.column(filter)?, vec![point(Literal::Integer(1))]),
            Expr::Not(column) => (self.column(column)?, vec![point(Literal::Integer(0))]),
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
                let (column, op, value) = match self.column(left) {
                    Some(column) => (column, *op, right),
                    None => (self.column(right)?, op.swap()?, left),
                };
                (column, compared(op, self.literal(value, column)?)?)
            }
            Expr::InList(list) if !list.negated => {
                let column = self.column(&list.expr)?;
                let points = (list.list.iter()).map(|item| self.literal(item, column).map(point));
                (column, points.collect::<Option<_>>()?)
            }
            Expr::Like(like) => (self.column(&like.expr)?, vec![starting_like(like)?]),
            _ => return None,
        };
        Some((column, Test::Within(spans)))
    }

    fn project_test(&self, column: usize, test: &Test) -> PartitionFilter {
        let id = self.columns.fields[column].id;
        let source = self.columns.data_type(column);
        let fields = self.spec.fields.iter().enumerate().filter(|(_, field)| {
            field.source_id == Some(id)
                && !matches!(field.transform, Transform::Void | Transform::Unknown)
        });
        let tests = fields.filter_map(|(position, field)| {
            let test = match test {
                Test::IsNull => Test::IsNull,
                Test::Within(spans) => {
                    let project = |span| transform::project(field.transform, source, span);
                    let spans = spans.iter().map(project).collect::<Option<Vec<_>>>()?;
                    Test::Within(spans.concat())
                }
            };
            let data_type = transform::result_type(field.transform, source);
            Some(PartitionFilter::Test(position, data_type, test))
        });
        PartitionFilter::All(tests.collect())
    }

    fn column(&self, expr: &Expr) -> Option<usize> {
        self.columns.arrow.index_of(&expr.try_as_col()?.name).ok()
    }

    fn literal(&self, expr: &Expr, column: usize) -> Option<Literal> {
        Literal::from_scalar(expr.as_literal()?, self.columns.data_type(column))
    }
}

/// The operands of a chain of one operator. Generated SQL has chains too long for recursion.
fn operands(chain: &Expr, joined_by: Operator) -> impl Iterator<Item = &Expr> {
    let mut pending = vec![chain];
    std::iter::from_fn(move || {
        loop {
            match pending.pop()? {
                Expr::BinaryExpr(BinaryExpr { left, op, right }) if *op == joined_by => {
                    pending.extend([&**right, &**left]);
                }
                operand => return Some(operand),
            }
        }
    })
}

fn compared(op: Operator, value: Literal) -> Option<Vec<Span>> {
    Some(match op {
        Operator::Eq | Operator::IsNotDistinctFrom => vec![point(value)],
        Operator::NotEq => vec![
            (Unbounded, Excluded(value.clone())),
            (Excluded(value), Unbounded),
        ],
        Operator::Lt => vec![(Unbounded, Excluded(value))],
        Operator::LtEq => vec![(Unbounded, Included(value))],
        Operator::Gt => vec![(Excluded(value), Unbounded)],
        Operator::GtEq => vec![(Included(value), Unbounded)],
        _ => return None,
    })
}

fn starting_like(like: &Like) -> Option<Span> {
    if like.negated || like.case_insensitive || like.escape_char.is_some() {
        return None;
    }
    let range = range_of_like(like.pattern.as_literal()?.try_as_str()??)?;
    let [start, end] = [range.start, range.end].map(|text| Literal::Bytes(text.as_bytes().into()));
    Some((Included(start), Excluded(end)))
}
