//! The time at which the query began, in microseconds.

use std::sync::Arc;

use chrono::Timelike;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{ScalarValue, exec_err};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit,
};
use lakelet_core::operators::calendar::TIME;

use super::calendar::{Clock, SECOND};
use super::parameters::timestamp;

pub(super) fn functions() -> [ScalarUDF; 2] {
    let function = |is_time_of_day, aliases| {
        ScalarUDF::new_from_impl(Now {
            is_time_of_day,
            aliases,
            session_zone: "UTC".into(),
            signature: Signature::nullary(Volatility::Stable),
        })
    };
    [
        function(false, vec!["current_timestamp".to_owned()]),
        function(true, Vec::new()),
    ]
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Now {
    is_time_of_day: bool,
    aliases: Vec<String>,
    session_zone: Arc<str>,
    signature: Signature,
}

impl ScalarUDFImpl for Now {
    fn name(&self) -> &str {
        if self.is_time_of_day {
            "current_time"
        } else {
            "now"
        }
    }

    fn aliases(&self) -> &[String] {
        &self.aliases
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn with_updated_config(&self, config: &ConfigOptions) -> Option<ScalarUDF> {
        Some(ScalarUDF::new_from_impl(Self {
            session_zone: config.execution.time_zone.as_deref()?.into(),
            ..self.clone()
        }))
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(if self.is_time_of_day {
            TIME
        } else {
            timestamp(Some(Arc::clone(&self.session_zone)))
        })
    }

    fn simplify(
        &self,
        arguments: Vec<Expr>,
        context: &SimplifyContext,
    ) -> Result<ExprSimplifyResult> {
        let Some(now) = context.query_execution_start_time() else {
            return Ok(ExprSimplifyResult::Original(arguments));
        };
        let value = if self.is_time_of_day {
            let local = Clock::in_zone(Some(&self.session_zone))?.local(now.timestamp_micros())?;
            let seconds = i64::from(local.num_seconds_from_midnight());
            let micros = i64::from(now.timestamp_subsec_micros());
            ScalarValue::Time64Microsecond(Some(seconds * SECOND + micros))
        } else {
            let zone = Arc::clone(&self.session_zone);
            ScalarValue::TimestampMicrosecond(Some(now.timestamp_micros()), Some(zone))
        };
        Ok(ExprSimplifyResult::Simplified(lit(value)))
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        exec_err!("{} cannot be used here", self.name())
    }
}
