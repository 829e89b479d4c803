//! Sends the shared scan. DataFusion's own codec would drop its deletes and column mappings.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::common::{internal_datafusion_err, not_impl_datafusion_err, not_impl_err};
use datafusion::error::Result;
use datafusion::execution::{SessionState, TaskContext};
use datafusion::logical_expr::ScalarUDF;
use datafusion::physical_expr::projection::{ProjectionExpr, ProjectionExprs};
use datafusion_proto::physical_plan::from_proto::parse_physical_expr;
use datafusion_proto::physical_plan::to_proto::serialize_physical_expr;
use datafusion_proto::physical_plan::{AsExecutionPlan, PhysicalExtensionCodec};
use datafusion_proto::protobuf::{self, PhysicalExprNode, PhysicalPlanNode};
use lakelet_core::format::Notices;
use lakelet_core::scan::parts::ScanPart;
use lakelet_engine::Engine;
use lakelet_engine::cluster::ForgetExec;
use prost::Message;

use super::Plan;
use super::files::FileList;
use super::loans::Received;

#[derive(Debug)]
pub(super) struct Codec {
    /// With this process's own secrets.
    engine: Engine,
    /// Where the readers that it makes report.
    notices: Notices,
    /// Only on a worker.
    loans: Option<Received>,
    /// While a plan is checked, the functions that a worker knows by name.
    functions: Option<Vec<Arc<ScalarUDF>>>,
}

#[derive(Message)]
struct Scan {
    #[prost(string, tag = "1")]
    table: String,
    #[prost(message, required, tag = "2")]
    schema: protobuf::Schema,
    #[prost(message, repeated, tag = "3")]
    outputs: Vec<PhysicalExprNode>,
    #[prost(string, repeated, tag = "4")]
    output_names: Vec<String>,
    #[prost(message, optional, tag = "5")]
    predicate: Option<PhysicalExprNode>,
    #[prost(uint64, optional, tag = "6")]
    limit: Option<u64>,
    #[prost(bool, tag = "7")]
    pruning: bool,
    #[prost(bool, tag = "8")]
    is_fenced: bool,
    #[prost(string, repeated, tag = "9")]
    fence: Vec<String>,
    #[prost(message, required, tag = "10")]
    files: FileList,
    #[prost(string, optional, tag = "11")]
    loan: Option<String>,
}

impl Codec {
    pub(super) fn new(engine: Engine) -> Self {
        Self {
            engine,
            notices: Notices::default(),
            loans: None,
            functions: None,
        }
    }

    pub(super) fn of_task(self, notices: Notices, loans: Received) -> Self {
        Self {
            notices,
            loans: Some(loans),
            ..self
        }
    }

    /// Sends a plan on a round trip within this process, and fails unless it comes back.
    pub(super) fn check(mut self, plan: &Plan, state: &SessionState) -> Result<()> {
        self.functions = Some(state.scalar_functions().values().cloned().collect());
        let sent =
            PhysicalPlanNode::try_from_physical_plan(Arc::clone(plan), &self)?.encode_to_vec();
        let back = PhysicalPlanNode::try_decode(&sent)?
            .try_into_physical_plan(&state.task_ctx(), &self)?;
        let types = |plan: &Plan| {
            let schema = plan.schema();
            Vec::from_iter(schema.fields.iter().map(|field| field.data_type().clone()))
        };
        if types(&back) != types(plan) {
            return not_impl_err!("a plan whose columns change on the way");
        }
        Ok(())
    }
}

impl PhysicalExtensionCodec for Codec {
    fn try_encode(&self, step: Plan, bytes: &mut Vec<u8>) -> Result<()> {
        if step.is::<ForgetExec>() {
            return Ok(());
        }
        let part = ScanPart::of(&step)
            .ok_or_else(|| not_impl_datafusion_err!("the step {}", step.name()))?;
        let expr = |expr| serialize_physical_expr(expr, self);
        let outputs = part.projection.as_ref().iter();
        let scan = Scan {
            schema: part.schema.as_ref().try_into()?,
            outputs: (outputs.clone().map(|output| expr(&output.expr))).collect::<Result<_>>()?,
            output_names: outputs.map(|output| output.alias.clone()).collect(),
            predicate: part.predicate.as_ref().map(expr).transpose()?,
            limit: part.limit.map(|rows| rows as u64),
            pruning: part.pruning,
            is_fenced: part.fence.is_some(),
            files: FileList::of(&part.groups)?,
            fence: part.fence.unwrap_or_default(),
            loan: part.loan.map(|loan| loan.id().to_owned()),
            table: part.table,
        };
        bytes.extend(scan.encode_to_vec());
        Ok(())
    }

    fn try_decode(&self, bytes: &[u8], inputs: &[Plan], context: &TaskContext) -> Result<Plan> {
        // Of the two steps sent here, the scan has no input and the other nothing else.
        if let [input] = inputs {
            return Ok(ForgetExec::over(Arc::clone(input)));
        }
        let scan = Scan::decode(bytes).map_err(|error| internal_datafusion_err!("{error}"))?;
        let schema = Arc::new(Schema::try_from(&scan.schema)?);
        let expr = |expr| parse_physical_expr(expr, context, &schema, self);
        let outputs = (scan.outputs.iter().zip(scan.output_names))
            .map(|(output, name)| Ok(ProjectionExpr::new(expr(output)?, name)));
        let fence = scan.is_fenced.then_some(scan.fence);
        let storage = ScanPart::storage_within(self.engine.storage(), fence.as_deref())?;
        let loan = self
            .loans
            .as_ref()
            .zip(scan.loan)
            .map(|(loans, id)| loans.get(&id))
            .transpose()?;
        let storage = storage.of_table(loan.as_ref());
        let plugins = self.engine.plugins();
        let part = ScanPart {
            table: scan.table,
            projection: ProjectionExprs::from(outputs.collect::<Result<Vec<_>>>()?),
            predicate: scan.predicate.as_ref().map(expr).transpose()?,
            limit: scan.limit.map(|rows| rows as usize),
            pruning: scan.pruning,
            groups: scan.files.into_groups(plugins, &storage, &self.notices)?,
            schema: Arc::clone(&schema),
            fence,
            loan,
        };
        Ok(part.into_plan(storage, Arc::clone(context.session_config().options())))
    }

    /// Functions travel by name, and a view's own may have the name of one that differs.
    fn try_encode_udf(&self, function: &ScalarUDF, _: &mut Vec<u8>) -> Result<()> {
        let mut known = self.functions.iter().flatten();
        if self.functions.is_some() && !known.any(|other| **other == *function) {
            return not_impl_err!("this form of the function {}", function.name());
        }
        Ok(())
    }
}
