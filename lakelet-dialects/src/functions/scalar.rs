//! A scalar function as a list of forms, of which a call takes the first that fits its arguments.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::preimage::PreimageResult;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::type_coercion::functions::fields_with_udf;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};

use super::call::Call;
use super::parameters::Parameter;
use crate::repeated_texts::once_for_each_text;

pub(super) trait Body: Fn(&Call) -> Result<ArrayRef> + Send + Sync + 'static {}

impl<F: Fn(&Call) -> Result<ArrayRef> + Send + Sync + 'static> Body for F {}

/// The type of a form's result, to which its body's array is cast.
#[derive(Clone)]
pub(super) enum Gives {
    Type(DataType),
    /// The type of the argument at this position.
    Argument(usize),
    /// A timestamp in the session's zone.
    Instant(TimeUnit),
    /// Whatever the original function gives.
    Original,
    Derived(fn(&ReturnFieldArgs<'_>) -> Result<DataType>),
}

impl From<DataType> for Gives {
    fn from(data_type: DataType) -> Self {
        Self::Type(data_type)
    }
}

#[derive(Clone)]
enum Takes {
    /// These, of which the last ones may be left out down to `least`.
    Each {
        parameters: Vec<Parameter>,
        least: usize,
    },
    /// These, of which the last may be repeated.
    Repeated(Vec<Parameter>),
    /// Whatever the original function takes, if the first argument fits.
    Original(Option<Parameter>),
}

#[derive(Clone)]
struct Form {
    takes: Takes,
    gives: Gives,
    original: Option<Arc<ScalarUDF>>,
    body: Arc<dyn Body>,
}

#[derive(Clone)]
pub(super) struct Scalar {
    name: String,
    aliases: Vec<String>,
    signature: Signature,
    session_zone: Arc<str>,
    original: Option<Arc<ScalarUDF>>,
    forms: Vec<Form>,
    has_preimage: bool,
    is_slow: bool,
}

impl Scalar {
    /// A function with its aliases, and no forms yet.
    pub(super) fn new(name: &str, aliases: &[&str]) -> Self {
        Self {
            name: name.to_owned(),
            aliases: aliases.iter().map(|alias| (*alias).to_owned()).collect(),
            signature: Signature::user_defined(Volatility::Immutable),
            session_zone: "UTC".into(),
            original: None,
            forms: Vec::new(),
            has_preimage: false,
            is_slow: false,
        }
    }

    /// Takes the names of a function that the forms may call. Its rewrites are left behind.
    pub(super) fn over(original: Arc<ScalarUDF>) -> Self {
        let mut function = Self::new(original.name(), &[]);
        function.aliases = original.aliases().to_vec();
        function.signature.parameter_names = original.signature().parameter_names.clone();
        function.original = Some(original);
        function
    }

    /// For a function whose aliases do not all mean the same.
    pub(super) fn named(self, name: &str, aliases: &[&str]) -> Self {
        Self {
            original: self.original,
            ..Self::new(name, aliases)
        }
    }

    /// Lets the original turn a comparison of its result into one of its argument, which prunes.
    pub(super) fn with_preimage(mut self) -> Self {
        self.has_preimage = true;
        self
    }

    /// For a function that takes much longer over a text than hashing it does.
    pub(super) fn slow(mut self) -> Self {
        self.is_slow = true;
        self
    }

    pub(super) fn form(
        self,
        takes: &[Parameter],
        gives: impl Into<Gives>,
        body: impl Body,
    ) -> Self {
        self.optional(takes, takes.len(), gives, body)
    }

    /// A form that needs only the first `least` of its arguments.
    pub(super) fn optional(
        self,
        takes: &[Parameter],
        least: usize,
        gives: impl Into<Gives>,
        body: impl Body,
    ) -> Self {
        let parameters = takes.to_vec();
        self.with(Takes::Each { parameters, least }, gives.into(), body)
    }

    /// A form whose last argument may be given several times.
    pub(super) fn repeated(
        self,
        takes: &[Parameter],
        gives: impl Into<Gives>,
        body: impl Body,
    ) -> Self {
        self.with(Takes::Repeated(takes.to_vec()), gives.into(), body)
    }

    /// A form with the types of the original function.
    pub(super) fn otherwise(self, body: impl Body) -> Self {
        self.with(Takes::Original(None), Gives::Original, body)
    }

    /// A form with the types of another function, for calls whose first argument is a list.
    pub(super) fn on_lists(mut self, other: Arc<ScalarUDF>, body: impl Body) -> Self {
        self.forms.push(Form {
            takes: Takes::Original(Some(Parameter::List)),
            gives: Gives::Original,
            original: Some(other),
            body: Arc::new(body),
        });
        self
    }

    fn with(mut self, takes: Takes, gives: Gives, body: impl Body) -> Self {
        self.forms.push(Form {
            takes,
            gives,
            original: self.original.clone(),
            body: Arc::new(body),
        });
        self
    }

    /// The first form that fits, and the types that it wants.
    fn choose(&self, given: &[DataType]) -> Result<(&Form, Vec<DataType>)> {
        let fit = |form| Some((form, Form::convert(form, given, &self.session_zone)?));
        let chosen = self.forms.iter().find_map(fit);
        chosen.ok_or_else(|| self.signature_error(given))
    }

    fn form_for(&self, arguments: &[FieldRef]) -> Result<&Form> {
        if let [only] = self.forms.as_slice() {
            return Ok(only);
        }
        Ok(self.choose(&types_of(arguments))?.0)
    }

    fn signature_error(&self, given: &[DataType]) -> datafusion::error::DataFusionError {
        let forms: Option<Vec<_>> = self.forms.iter().map(Form::describe).collect();
        let given: Vec<_> = given.iter().map(DataType::to_string).collect();
        let name = &self.name;
        let given = given.join(", ");
        match forms {
            Some(forms) => {
                plan_datafusion_err!("{name} takes {}, not ({given})", forms.join(" or "))
            }
            None => plan_datafusion_err!("{name} does not take ({given})"),
        }
    }
}

fn types_of(fields: &[FieldRef]) -> Vec<DataType> {
    Vec::from_iter(fields.iter().map(|field| field.data_type().clone()))
}

impl Form {
    fn convert(&self, given: &[DataType], zone: &Arc<str>) -> Option<Vec<DataType>> {
        let parameters = match &self.takes {
            Takes::Each { parameters, least }
                if (*least..=parameters.len()).contains(&given.len()) =>
            {
                parameters
            }
            Takes::Repeated(parameters) if given.len() >= parameters.len() => parameters,
            Takes::Each { .. } | Takes::Repeated(_) => return None,
            Takes::Original(first) => {
                if let Some(first) = first {
                    first.convert(given.first().filter(|given| !given.is_null())?, zone)?;
                }
                let field =
                    |data_type: &DataType| Arc::new(Field::new("", data_type.clone(), true));
                let fields: Vec<_> = given.iter().map(field).collect();
                let fields = fields_with_udf(&fields, self.original.as_deref()?).ok()?;
                return Some(types_of(&fields));
            }
        };
        let repeated = parameters.last().into_iter().cycle();
        let pairs = given.iter().zip(parameters.iter().chain(repeated));
        let types = pairs.map(|(given, parameter)| parameter.convert(given, zone));
        types.collect()
    }

    fn describe(&self) -> Option<String> {
        let (parameters, least, more) = match &self.takes {
            Takes::Each { parameters, least } => (parameters, *least, ""),
            Takes::Repeated(parameters) => (parameters, parameters.len(), ", ..."),
            Takes::Original(_) => return None,
        };
        let words = parameters.iter().enumerate().map(|(position, parameter)| {
            if position < least {
                parameter.describe().to_owned()
            } else {
                format!("[{}]", parameter.describe())
            }
        });
        Some(format!("({}{more})", words.collect::<Vec<_>>().join(", ")))
    }
}

impl ScalarUDFImpl for Scalar {
    fn name(&self) -> &str {
        &self.name
    }

    fn aliases(&self) -> &[String] {
        &self.aliases
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn with_updated_config(&self, config: &ConfigOptions) -> Option<ScalarUDF> {
        let zone = config.execution.time_zone.as_deref()?;
        (zone != &*self.session_zone).then(|| {
            ScalarUDF::new_from_impl(Self {
                session_zone: zone.into(),
                ..self.clone()
            })
        })
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        Ok(self.choose(given)?.1)
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        plan_err!("the type of {} depends on its arguments", self.name)
    }

    fn return_field_from_args(&self, arguments: ReturnFieldArgs) -> Result<FieldRef> {
        let form = self.form_for(arguments.arg_fields)?;
        let data_type = match (&form.gives, &form.original) {
            (Gives::Type(data_type), _) => data_type.clone(),
            (Gives::Argument(position), _) => arguments.arg_fields[*position].data_type().clone(),
            (Gives::Instant(unit), _) => {
                DataType::Timestamp(*unit, Some(Arc::clone(&self.session_zone)))
            }
            (Gives::Derived(derive), _) => derive(&arguments)?,
            (Gives::Original, Some(original)) => original
                .return_field_from_args(arguments)?
                .data_type()
                .clone(),
            (Gives::Original, None) => self.return_type(&[])?,
        };
        Ok(Arc::new(Field::new(&self.name, data_type, true)))
    }

    fn preimage(
        &self,
        arguments: &[Expr],
        result: &Expr,
        context: &SimplifyContext,
    ) -> Result<PreimageResult> {
        match &self.original {
            Some(original) if self.has_preimage => original.preimage(arguments, result, context),
            _ => Ok(PreimageResult::None),
        }
    }

    fn invoke_with_args(&self, arguments: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let form = self.form_for(&arguments.arg_fields)?;
        let run = |call| Call::run(&self.name, form.original.as_deref(), call, &*form.body);
        if self.is_slow {
            return once_for_each_text(arguments, run);
        }
        run(arguments)
    }
}

impl fmt::Debug for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl PartialEq for Scalar {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, &self.session_zone) == (&other.name, &other.session_zone)
    }
}

impl Eq for Scalar {}

impl Hash for Scalar {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
