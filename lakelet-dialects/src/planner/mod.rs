//! Turns a parsed query into a DataFusion plan that leaves nothing to interpret.
//!
//! DataFusion's own planner settles types late and by its own rules, tells columns apart by names
//! that can clash, and passes over clauses that it does not know. Here every expression has its type
//! as soon as it is made, every column of a step has a name of its own, and a subquery that depends
//! on its row becomes a join at once.

mod changes;
mod compiled;
mod expressions;
mod from;
mod generators;
mod grouping;
mod joins;
mod lambdas;
pub(crate) mod own;
mod pipes;
mod pivot;
mod query;
mod recursion;
mod relation;
mod scope;
mod select;
mod select_list;
mod sets;
mod size;
mod steps;
mod subqueries;
mod value;
mod windows;

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Fields;
use datafusion::catalog::TableProvider;
use datafusion::common::{ScalarValue, TableReference};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::tokenizer::Location;
use lakelet_core::scan::SharedScan;
use lakelet_core::{Error, Result};

pub use self::changes::{Change, ChangeClause, ChangeQuery, Operand, Pairing};
pub(crate) use self::expressions::{Clauses, field, unpadded};
pub(crate) use self::lambdas::{CompiledLambda, Lambda, Lambdas};
use self::query::WithQuery;
pub(crate) use self::relation::Named;
pub use self::relation::Relation;
use self::scope::{Level, Scope};
pub(crate) use self::size::require_at_most;
use self::steps::Names;
pub(crate) use self::value::{Value, exprs_of};

/// A table or a view that a query names.
#[derive(Clone)]
pub struct Table {
    /// Its rows.
    pub provider: Arc<dyn TableProvider>,
    /// Its columns, with the marks of CHAR(n) and VARCHAR(n).
    pub(crate) declared: Fields,
    /// Whether the last is one that `*` leaves out.
    pub(crate) hides_last: bool,
}

impl Table {
    /// With the columns that its provider declares.
    pub fn of(provider: Arc<dyn TableProvider>) -> Self {
        let scan = provider.downcast_ref::<SharedScan>();
        let schema = scan.map_or_else(|| provider.schema(), SharedScan::declared_schema);
        let declared = schema.fields().clone();
        Self {
            provider,
            declared,
            hides_last: false,
        }
    }

    /// With the hidden column of its files' paths, if it has files.
    #[must_use]
    pub fn with_paths(self) -> Self {
        match self
            .provider
            .downcast_ref::<SharedScan>()
            .and_then(SharedScan::with_paths)
        {
            Some(scan) => Self {
                hides_last: true,
                ..Self::of(Arc::new(scan))
            },
            None => self,
        }
    }
}

/// What a function gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Scalar,
    Aggregate,
    Window,
    /// Rows.
    Generator,
}

/// Another engine's rules, in place of Lakelet's own.
///
/// Its queries spell every operation whose meaning depends on types as a call.
pub(crate) trait Dialect {
    /// `None` if it has no function of this name.
    fn role(&self, name: &str) -> Option<Role>;

    /// Of its functions.
    fn names(&self) -> Vec<String>;

    /// An operator or a scalar function. A number is the operation `NUMBER` on its digits.
    fn operation(&self, name: &str, operands: &[Value], state: &SessionState) -> Result<Value>;

    /// A function whose last arguments are lambdas.
    fn with_lambdas(
        &self,
        name: &str,
        arguments: &[Value],
        lambdas: &mut dyn Lambdas,
        state: &SessionState,
    ) -> Result<Value>;

    /// An aggregate or a window function.
    fn aggregate(
        &self,
        name: &str,
        arguments: &[Value],
        clauses: &Clauses,
        state: &SessionState,
    ) -> Result<Value>;

    /// For each of its columns, a name and an array of its values.
    fn generator(
        &self,
        name: &str,
        arguments: &[Value],
        state: &SessionState,
    ) -> Result<Vec<(String, Value)>>;

    /// The values in one type. `construct` is for the refusal.
    fn unify(&self, construct: &str, values: &[Value]) -> Result<Vec<Value>>;

    /// The operands of IN, the tested one first, such that equal values have equal bits.
    fn members(&self, values: &[Value]) -> Result<Vec<Value>>;

    fn nulls_first(&self, ascending: bool) -> bool;

    fn column_of_values(&self, position: usize) -> String;
}

/// What a query may refer to.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    pub(crate) state: &'a SessionState,
    /// By the names that the query has for them.
    pub tables: &'a HashMap<TableReference, Table>,
    /// How the names that were put in lower case had been typed, by where they start.
    pub spellings: &'a HashMap<Location, String>,
    /// One row. Without it, parameters are left in the plan, to find their types.
    pub parameters: Option<&'a RecordBatch>,
    /// The values of parameters such as `$day`, by their names in lower case.
    pub named: Option<&'a BTreeMap<String, ScalarValue>>,
    pub(crate) dialect: Option<&'a dyn Dialect>,
    /// Those whose functions Lakelet's own dialect has, wherever a name is free.
    pub(crate) lenders: [Option<&'a dyn Dialect>; 2],
}

impl<'a> Surroundings<'a> {
    /// With no tables and no parameters, in Lakelet's own dialect.
    pub fn new(state: &'a SessionState) -> Self {
        static NO_TABLES: LazyLock<HashMap<TableReference, Table>> = LazyLock::new(HashMap::new);
        static NO_SPELLINGS: LazyLock<HashMap<Location, String>> = LazyLock::new(HashMap::new);
        Self {
            state,
            tables: &NO_TABLES,
            spellings: &NO_SPELLINGS,
            parameters: None,
            named: None,
            dialect: None,
            lenders: [None; 2],
        }
    }

    /// The rows of a query.
    pub fn plan(self, query: &ast::Query) -> Result<Relation> {
        self.checked(self.planner().query(query)?)
    }

    fn checked(self, mut rows: Relation) -> Result<Relation> {
        size::check(&rows.plan)?;
        rows.plan = compiled::with_deep_parts_compiled(rows.plan, self.state)?;
        Ok(rows)
    }

    /// The value of an expression that has no columns, if it has one before the query runs.
    pub fn constant(self, expr: &ast::Expr) -> Result<Option<ScalarValue>> {
        let mut planner = self.planner();
        let value = planner.expr(expr, &Scope::default())?;
        Ok(planner.constant(&value))
    }

    fn planner(self) -> Planner<'a> {
        Planner {
            around: self,
            levels: Vec::new(),
            with_queries: Vec::new(),
            names: Names::default(),
        }
    }
}

struct Planner<'a> {
    around: Surroundings<'a>,
    /// The queries that the current one is a subquery of, the outermost first.
    levels: Vec<Level>,
    with_queries: Vec<WithQuery>,
    names: Names,
}

impl Planner<'_> {
    /// The session's.
    fn zone(&self) -> &str {
        let options = self.around.state.config_options();
        options.execution.time_zone.as_deref().unwrap_or("UTC")
    }

    fn spelling(&self, name: &ast::Ident) -> String {
        let typed = self.around.spellings.get(&name.span.start);
        typed.unwrap_or(&name.value).clone()
    }
}

impl Relation {
    /// The plan, with its columns as users see them.
    pub fn into_result(self, state: &SessionState) -> Result<LogicalPlan> {
        // Some functions of DataFusion's settle their types only here.
        let plan =
            (state.analyzer()).execute_and_check(self.plan, state.config_options(), |_, _| {})?;
        relation::presented(plan, &self.columns)
    }
}

fn refusal(what: impl Display) -> Error {
    Error::unsupported(format!("{:.200} is not supported", what.to_string()))
}

fn refuse_if(is_present: bool, clause: &str) -> Result<()> {
    if is_present {
        return Err(refusal(clause));
    }
    Ok(())
}
