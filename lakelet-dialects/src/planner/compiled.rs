//! Keeps expressions shallow and free of copies, so that planning takes time in proportion to the SQL.
//!
//! DataFusion asks each part of an expression for its type, which asks all the parts below. So a deep
//! part is compiled here, and shown to it as one call on the columns that it uses.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, LogicalPlan, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl,
    Signature, Volatility, ident, lit,
};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use lakelet_core::cancellation;
use lakelet_core::operators::Operator;
use lakelet_core::operators::picks::COALESCE_LAZILY;

use crate::conditions::case_of;
use crate::lazy::Lazy;
use crate::simplify::{Simplifier, props_of};

const MOST_LEVELS: usize = 40;

/// The same plan, with no deep expression and no [`COALESCE_LAZILY`].
pub(super) fn with_deep_parts_compiled(
    plan: LogicalPlan,
    state: &SessionState,
) -> Result<LogicalPlan> {
    let rewrite = |step: LogicalPlan| {
        let mut is_wanted = false;
        step.apply_expressions(|expr| {
            is_wanted |= needs_compiling(expr, MOST_LEVELS);
            Ok(TreeNodeRecursion::Continue)
        })?;
        if !is_wanted {
            return Ok(Transformed::no(step));
        }
        let schema = merge_schema(&step.inputs());
        let compiler = Compiler {
            state,
            schema: &schema,
        };
        let names = NamePreserver::new(&step);
        step.map_expressions(|expr| {
            let name = names.save(&expr);
            Ok(Transformed::yes(name.restore(compiler.shallow(expr)?.0)))
        })
    };
    Ok(plan.transform_up_with_subqueries(rewrite)?.data)
}

/// An expression that is computed outside any step of a plan.
pub(super) fn physical(
    expr: Expr,
    schema: &DFSchema,
    state: &SessionState,
) -> Result<Arc<dyn PhysicalExpr>> {
    let compiler = Compiler { state, schema };
    let mut arguments = Vec::new();
    let body = with_parameters(compiler.shallow(expr)?.0, &mut arguments)?;
    create_physical_expr(
        &compiler.compile(arguments, body)?,
        schema,
        &props_of(state),
    )
}

fn is_lazy_coalesce(expr: &Expr) -> bool {
    Operator::of(expr).is_some_and(|(operator, _)| *operator == COALESCE_LAZILY)
}

fn needs_compiling(expr: &Expr, levels: usize) -> bool {
    let in_part = |part: &Expr| {
        if needs_compiling(part, levels - 1) {
            return Ok(TreeNodeRecursion::Stop);
        }
        Ok(TreeNodeRecursion::Continue)
    };
    levels == 0
        || is_lazy_coalesce(expr)
        || matches!(expr.apply_children(in_part), Ok(TreeNodeRecursion::Stop))
}

/// Whether only a step of a plan can give its value.
fn is_input(expr: &Expr) -> bool {
    use Expr::*;
    matches!(
        expr,
        Column(_)
            | OuterReferenceColumn(..)
            | Placeholder(_)
            | ScalarSubquery(_)
            | AggregateFunction(_)
            | WindowFunction(_)
            | Unnest(_)
            | GroupingSet(_)
    )
}

struct Compiler<'a> {
    state: &'a SessionState,
    schema: &'a DFSchema,
}

impl Compiler<'_> {
    /// With how many levels it has.
    #[recursive::recursive]
    fn shallow(&self, expr: Expr) -> Result<(Expr, usize)> {
        let mut levels = 1;
        let expr = expr.map_children(|part| {
            let (part, below) = self.shallow(part)?;
            levels = levels.max(below + 1);
            Ok(Transformed::yes(part))
        });
        let expr = match expr?.data {
            call if is_lazy_coalesce(&call) => self.first_not_null(call)?,
            other => other,
        };
        if levels < MOST_LEVELS || is_input(&expr) || matches!(expr, Expr::Alias(_)) {
            return Ok((expr, levels));
        }
        let mut arguments = Vec::new();
        let body = with_parameters(expr, &mut arguments)?;
        Ok((self.compile(arguments, body)?, 2))
    }

    /// The first operand is an argument, and so is computed once.
    fn first_not_null(&self, call: Expr) -> Result<Expr> {
        let Expr::ScalarFunction(mut call) = call else {
            return Ok(call);
        };
        let otherwise = call.args.pop().unwrap_or_default();
        let first = || ident(parameter(0));
        let body = |otherwise| case_of(None, vec![first().is_not_null()], vec![first(), otherwise]);
        let mut arguments = call.args;
        let otherwise = with_parameters(otherwise, &mut arguments)?;
        self.compile(arguments, body(otherwise))
    }

    fn compile(&self, mut arguments: Vec<Expr>, body: Expr) -> Result<Expr> {
        cancellation::check()?;
        if arguments.is_empty() {
            arguments.push(lit(true));
        }
        let field = |(position, argument): (usize, &Expr)| {
            Ok(Field::new(
                parameter(position),
                argument.get_type(self.schema)?,
                true,
            ))
        };
        let fields = arguments.iter().enumerate().map(field);
        let parameters = Arc::new(Schema::new(fields.collect::<Result<Vec<_>>>()?));
        let schema = Arc::new(DFSchema::try_from(Arc::clone(&parameters))?);

        let body = body.rewrite(&mut TypeCoercionRewriter::new(&schema))?.data;
        let result = body.get_type(&schema)?;
        let body = Simplifier::new(self.state, Arc::clone(&schema)).simplify(body)?;
        let body = Lazy(&schema).value(body)?;
        let volatility = if body.is_volatile() {
            Volatility::Volatile
        } else {
            Volatility::Immutable
        };
        let function = Compiled {
            compiled: create_physical_expr(&body, &schema, &props_of(self.state))?,
            body,
            parameters,
            result,
            signature: Signature::variadic_any(volatility),
        };
        Ok(ScalarUDF::new_from_impl(function).call(arguments))
    }
}

fn parameter(position: usize) -> String {
    format!("argument{position}")
}

/// With a parameter in place of each input, which is added to the arguments if it is new.
fn with_parameters(expr: Expr, arguments: &mut Vec<Expr>) -> Result<Expr> {
    let replaced = expr.transform_down(|part| {
        if !is_input(&part) {
            return Ok(Transformed::no(part));
        }
        let known = arguments.iter().position(|argument| *argument == part);
        let name = ident(parameter(known.unwrap_or(arguments.len())));
        arguments.extend(known.is_none().then_some(part));
        Ok(Transformed::new(name, true, TreeNodeRecursion::Jump))
    });
    Ok(replaced?.data)
}

struct Compiled {
    body: Expr,
    parameters: SchemaRef,
    result: DataType,
    compiled: Arc<dyn PhysicalExpr>,
    signature: Signature,
}

impl std::fmt::Debug for Compiled {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Compiled({})", self.body)
    }
}

impl PartialEq for Compiled {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.compiled, &other.compiled)
            || (self.parameters == other.parameters && self.body == other.body)
    }
}

impl Eq for Compiled {}

impl Hash for Compiled {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.result.hash(state);
    }
}

impl ScalarUDFImpl for Compiled {
    fn name(&self) -> &str {
        "Compiled"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let rows = call.number_rows;
        let columns = (call.args.iter().zip(self.parameters.fields()))
            .map(|(value, field)| Ok(cast(&value.to_array(rows)?, field.data_type())?));
        let batch = RecordBatch::try_new_with_options(
            Arc::clone(&self.parameters),
            columns.collect::<Result<_>>()?,
            &RecordBatchOptions::new().with_row_count(Some(rows)),
        )?;
        let values = self.compiled.evaluate(&batch)?.into_array(rows)?;
        Ok(cast(&values, &self.result)?.into())
    }
}
