//! Runs DataFusion's planner on a view's query, with none of its functions or operators.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, TableReference, plan_datafusion_err};
use datafusion::config::ConfigOptions;
use datafusion::datasource::provider_as_source;
use datafusion::error::Result as PlanResult;
use datafusion::functions::core::r#struct;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::logical_expr::planner::{
    ContextProvider, ExprPlanner, PlannerResult, RawBinaryExpr, RelationPlanner,
};
use datafusion::logical_expr::{
    AggregateUDF, Expr, HigherOrderUDF, LogicalPlan, LogicalPlanBuilder, ScalarUDF, TableSource,
    WindowUDF,
};
use datafusion::sql::planner::SqlToRel;
use datafusion::sql::sqlparser::ast::{BinaryOperator, Query, Statement};

use super::dialect::{Dialect, Rules};
use super::relations::Relations;
use super::syntax::{AGGREGATE, ARGUMENTS};
use super::value::{Value, no_rule};
use super::{functions, operators, plan_checks};
use crate::sql::query::AnyCaseFields;
use crate::{Error, ErrorKind, Result};

/// A function that repeats an argument doubles it, so short texts can stand for huge trees.
const MAX_EXPRESSION_PARTS: usize = 100_000;

pub(super) fn plan(
    query: Box<Query>,
    rules: Rules,
    tables: HashMap<TableReference, Arc<dyn TableProvider>>,
) -> Result<LogicalPlan> {
    let mut options = ConfigOptions::default();
    let nulls = if rules.is_trino() {
        "nulls_last"
    } else {
        "nulls_min"
    };
    nulls.clone_into(&mut options.sql_parser.default_null_ordering);
    // Spark keeps the order of a subquery or a view, and a LIMIT outside it relies on that.
    let keeps_order = rules.dialect == Dialect::Spark;
    options.sql_parser.enable_subquery_sort_elimination = !keeps_order;
    let surroundings = Surroundings {
        tables,
        options,
        expr_planners: [Arc::new(Operations(rules)), Arc::new(AnyCaseFields)],
        relation_planners: [Arc::new(Relations(rules))],
    };
    let plan = SqlToRel::new(&surroundings).sql_statement_to_plan(Statement::Query(query))?;
    plan_checks::check(&plan)?;
    if !keeps_order {
        return Ok(plan);
    }
    // The query that reads the view leaves the sorts under a limit alone. The optimizer then drops it.
    Ok(LogicalPlanBuilder::new(plan).limit(0, None)?.build()?)
}

#[derive(Debug)]
struct Operations(Rules);

impl ExprPlanner for Operations {
    fn plan_binary_op(
        &self,
        RawBinaryExpr { op, left, right }: RawBinaryExpr,
        schema: &DFSchema,
    ) -> PlanResult<PlannerResult<RawBinaryExpr>> {
        let (name, operands) = match (op, left) {
            (BinaryOperator::And, left) => return Ok(PlannerResult::Planned(left.and(right))),
            (BinaryOperator::Or, left) => return Ok(PlannerResult::Planned(left.or(right))),
            (BinaryOperator::Custom(name), Expr::ScalarFunction(call)) => (name, call.args),
            (op, left) => (op.to_string(), vec![left, right]),
        };
        let expr = self.translate(&name, operands, schema)?.expr;
        let mut parts = 0;
        expr.apply(|_| {
            parts += 1;
            Ok(TreeNodeRecursion::Continue)
        })?;
        if parts > MAX_EXPRESSION_PARTS {
            let message = format!("an expression in it has more than {MAX_EXPRESSION_PARTS} parts");
            return Err(Error::new(ErrorKind::LimitExceeded, message).into());
        }
        Ok(PlannerResult::Planned(expr))
    }
}

impl Operations {
    fn translate(&self, name: &str, operands: Vec<Expr>, schema: &DFSchema) -> Result<Value> {
        let rules = self.0;
        match (name, operands.as_slice()) {
            ("AGGREGATE", [call, Expr::Literal(name, _)]) => {
                return functions::aggregate(rules, &name.to_string(), call, schema);
            }
            ("IN SUBQUERY", [Expr::InSubquery(test)]) => {
                return operators::in_subquery(rules, test.clone(), schema);
            }
            _ => {}
        }
        let values = operands.into_iter().map(|expr| Value::of(expr, schema));
        let values = values.collect::<Result<Vec<_>>>()?;
        let translated = match operators::translate(rules, name, &values)? {
            None => functions::translate(rules, name, &values)?,
            found => found,
        };
        translated.ok_or_else(|| no_rule(name, &values))
    }
}

struct Surroundings {
    tables: HashMap<TableReference, Arc<dyn TableProvider>>,
    options: ConfigOptions,
    expr_planners: [Arc<dyn ExprPlanner>; 2],
    relation_planners: [Arc<dyn RelationPlanner>; 1],
}

impl ContextProvider for Surroundings {
    fn get_table_source(&self, name: TableReference) -> PlanResult<Arc<dyn TableSource>> {
        let table = self.tables.get(&name).cloned().map(provider_as_source);
        table.ok_or_else(|| plan_datafusion_err!("table {name} does not exist"))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &self.expr_planners
    }

    fn get_relation_planners(&self) -> &[Arc<dyn RelationPlanner>] {
        &self.relation_planners
    }

    /// The call is taken apart again before anything looks at its function.
    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        (name == ARGUMENTS).then(r#struct)
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        (name == AGGREGATE).then(count_udaf)
    }

    fn get_higher_order_meta(&self, _: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_window_meta(&self, _: &str) -> Option<Arc<WindowUDF>> {
        None
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        &self.options
    }

    fn udf_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udaf_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udwf_names(&self) -> Vec<String> {
        Vec::new()
    }
}
