//! The one error type, and the conversions that keep its kind across DataFusion.

use std::fmt;

use datafusion::arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use datafusion::parquet::errors::ParquetError;
use datafusion::sql::sqlparser::parser::ParserError;

/// A result whose error is Lakelet's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for callers to match on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The configuration, or an option of a catalog, is wrong.
    Config,
    /// The SQL does not parse.
    Syntax,
    /// The statement parses, but makes no sense, or fails on the values it meets.
    Invalid,
    /// A catalog, schema, table, version or file does not exist.
    NotFound,
    /// The thing to create is already there.
    AlreadyExists,
    /// Lakelet cannot honour this table, option or statement.
    Unsupported,
    /// A metastore or store cannot be reached, or does not answer.
    Unavailable,
    /// Access was denied, or the catalog is read-only.
    Denied,
    /// A file or record is damaged.
    Corrupt,
    /// Another writer got there first.
    Conflict,
    /// A commit was sent, and it is not known whether it took effect.
    UnknownOutcome,
    /// Memory, or another stated limit, ran out.
    LimitExceeded,
    /// Reading or writing failed for another reason.
    Io,
    /// A fault in Lakelet or in a library under it.
    Internal,
}

/// An error that says what failed, then why, then what to do.
///
/// ```text
/// cannot read table prod.sales.orders
///   cause: it is a Paimon table, and this build has no `paimon` feature
///   help: use a build with the `paimon` feature
/// ```
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    /// The innermost cause first.
    messages: Vec<String>,
    help: Option<String>,
}

macro_rules! constructors {
    ($($name:ident => $kind:ident),* $(,)?) => {$(
        #[doc = concat!("An error of kind [`ErrorKind::", stringify!($kind), "`].")]
        pub fn $name(message: impl fmt::Display) -> Self {
            Self::new(ErrorKind::$kind, message)
        }
    )*};
}

impl Error {
    /// An error with one message.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self {
            kind,
            messages: vec![message.to_string()],
            help: None,
        }
    }

    constructors! {
        config => Config,
        syntax => Syntax,
        invalid => Invalid,
        not_found => NotFound,
        already_exists => AlreadyExists,
        unsupported => Unsupported,
        unavailable => Unavailable,
        corrupt => Corrupt,
        conflict => Conflict,
        unknown_outcome => UnknownOutcome,
        internal => Internal,
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Says what was being done; the messages so far become its cause.
    #[must_use]
    pub fn context(mut self, message: impl fmt::Display) -> Self {
        let message = message.to_string();
        if !self.messages.contains(&message) {
            self.messages.push(message);
        }
        self
    }

    /// Says what the user can do about it.
    #[must_use]
    pub fn with_help(mut self, help: impl fmt::Display) -> Self {
        self.help = Some(help.to_string());
        self
    }

    /// Suggests the candidate nearest to a mistyped name, if one is near enough.
    #[must_use]
    pub fn suggesting(self, typed: &str, names: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let typed = typed.to_lowercase();
        let nearest = names
            .into_iter()
            .map(|name| {
                (
                    strsim::jaro_winkler(&typed, &name.as_ref().to_lowercase()),
                    name,
                )
            })
            .filter(|(similarity, _)| *similarity > 0.8)
            .max_by(|a, b| a.0.total_cmp(&b.0));
        match nearest {
            Some((_, name)) => self.with_help(format!("did you mean `{}`?", name.as_ref())),
            None => self,
        }
    }

    /// The messages on one line, without the help: for a table cell or a notice.
    pub fn summary(&self) -> String {
        let messages: Vec<_> = self.messages.iter().rev().map(String::as_str).collect();
        messages.join(": ")
    }

    /// The Lakelet error among the causes of a library's error, if it passed through there.
    pub fn find_in(error: &(dyn std::error::Error + 'static)) -> Option<Self> {
        std::iter::successors(Some(error), |error| error.source())
            .find_map(|error| error.downcast_ref::<Self>().cloned())
    }

    /// Describes a caught panic. Decoders can panic on damaged files, which must not end a query
    /// without a word on the file.
    pub fn from_panic(panic: &(dyn std::any::Any + Send)) -> Self {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        Self::internal(
            text.or(panic.downcast_ref::<&str>().copied())
                .unwrap_or("unknown fault"),
        )
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (depth, message) in self.messages.iter().rev().enumerate() {
            let label = if depth == 0 { "" } else { "\n  cause: " };
            write!(f, "{label}{message}")?;
        }
        match &self.help {
            Some(help) => write!(f, "\n  help: {help}"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Error {}

/// Adds [`Error::context`] to results.
pub trait Context<T> {
    /// Converts the error, and says what was being done.
    fn context<M: fmt::Display>(self, message: impl FnOnce() -> M) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn context<M: fmt::Display>(self, message: impl FnOnce() -> M) -> Result<T> {
        self.map_err(|error| error.into().context(message()))
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

impl From<Error> for object_store::Error {
    fn from(error: Error) -> Self {
        Self::Generic {
            store: "Lakelet",
            source: Box::new(error),
        }
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        if let Some(ours) = Self::find_in(&error) {
            return ours;
        }
        match error.find_root() {
            DataFusionError::SQL(error, _) => (**error).clone().into(),
            DataFusionError::NotImplemented(what) => {
                Self::unsupported(format!("not supported: {what}"))
            }
            DataFusionError::Plan(message)
            | DataFusionError::Execution(message)
            | DataFusionError::Configuration(message) => Self::invalid(message),
            DataFusionError::SchemaError(error, _) => Self::invalid(error),
            DataFusionError::ArrowError(error, _) => Self::invalid(error),
            DataFusionError::ParquetError(error) => from_parquet(error),
            DataFusionError::ObjectStore(error) => from_store(error),
            DataFusionError::IoError(error) => Self::new(ErrorKind::Io, error),
            DataFusionError::ResourcesExhausted(message) => {
                Self::new(ErrorKind::LimitExceeded, message)
                    .context("the query does not fit in its memory or spill space")
                    .with_help("raise `engine.memory_limit`, or lower `engine.threads`")
            }
            DataFusionError::External(error) => Self::invalid(error),
            other => Self::internal(other.strip_backtrace()),
        }
    }
}

impl From<ParserError> for Error {
    fn from(error: ParserError) -> Self {
        match error {
            ParserError::TokenizerError(message) | ParserError::ParserError(message) => {
                Self::syntax(format!("syntax error: {message}"))
            }
            ParserError::RecursionLimitExceeded => Self::new(
                ErrorKind::LimitExceeded,
                "the statement is nested too deeply",
            ),
        }
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::find_in(&error).unwrap_or_else(|| Self::invalid(error))
    }
}

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        from_parquet(&error)
    }
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        from_store(&error)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        let kind = match error.kind() {
            std::io::ErrorKind::NotFound => ErrorKind::NotFound,
            std::io::ErrorKind::PermissionDenied => ErrorKind::Denied,
            _ => ErrorKind::Io,
        };
        Self::new(kind, error)
    }
}

fn from_parquet(error: &ParquetError) -> Error {
    let store_error = match error {
        ParquetError::External(cause) => cause.downcast_ref(),
        _ => None,
    };
    Error::find_in(error)
        .or(store_error.map(from_store))
        .unwrap_or_else(|| Error::corrupt(error))
}

fn from_store(error: &object_store::Error) -> Error {
    use object_store::Error as Store;
    Error::find_in(error).unwrap_or_else(|| match error {
        Store::NotFound { path, .. } => Error::not_found(format!("{path} does not exist")),
        Store::AlreadyExists { path, .. } => {
            Error::already_exists(format!("{path} already exists"))
        }
        Store::PermissionDenied { .. } | Store::Unauthenticated { .. } => {
            Error::new(ErrorKind::Denied, error)
        }
        _ => Error::new(ErrorKind::Io, error),
    })
}
