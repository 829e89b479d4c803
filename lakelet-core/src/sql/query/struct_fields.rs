//! Finds the fields of structs whatever their case.

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::{Column, DFSchema, ScalarValue, TableReference};
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::get_field;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawFieldAccessExpr};
use datafusion::logical_expr::{Expr, ExprSchemable, GetFieldAccess};

#[derive(Debug)]
pub(in crate::sql) struct AnyCaseFields;

impl ExprPlanner for AnyCaseFields {
    fn plan_field_access(
        &self,
        mut access: RawFieldAccessExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawFieldAccessExpr>> {
        if let GetFieldAccess::NamedStructField { name } = &mut access.field_access
            && let Ok(data_type) = access.expr.get_type(schema)
            && let Some(field) = name
                .try_as_str()
                .flatten()
                .and_then(|name| find(&data_type, name))
        {
            *name = ScalarValue::from(field.name().as_str());
        }
        Ok(PlannerResult::Original(access))
    }

    fn plan_compound_identifier(
        &self,
        column: &Field,
        qualifier: Option<&TableReference>,
        path: &[String],
    ) -> Result<PlannerResult<Vec<Expr>>> {
        let (mut expr, mut field) = (
            Expr::Column(Column::from((qualifier, column))),
            Some(column),
        );
        for name in path {
            field = field.and_then(|outer| find(outer.data_type(), name));
            expr = get_field(expr, field.map_or(name, Field::name).as_str());
        }
        Ok(PlannerResult::Planned(expr))
    }
}

fn find<'a>(data_type: &'a DataType, name: &str) -> Option<&'a Field> {
    let DataType::Struct(fields) = data_type else {
        return None;
    };
    let exact = fields.iter().find(|field| field.name() == name);
    exact
        .or_else(|| {
            fields
                .iter()
                .find(|field| field.name().to_lowercase() == name.to_lowercase())
        })
        .map(AsRef::as_ref)
}
