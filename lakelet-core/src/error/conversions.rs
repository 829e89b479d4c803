//! Keeps an error's kind on its way through DataFusion and the libraries under it.

use std::path::Path;
use std::sync::LazyLock;

use datafusion::arrow::error::ArrowError;
use datafusion::common::{Column, SchemaError};
use datafusion::error::DataFusionError;
use datafusion::parquet::errors::ParquetError;
use datafusion::sql::sqlparser::parser::ParserError;
use regex::Regex;

use super::{Error, ErrorKind, causes};

/// How many of the known columns an error lists.
const LISTED_COLUMNS: usize = 12;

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
                Self::unsupported(format!("not supported: {}", in_words(what)))
            }
            DataFusionError::Plan(message)
            | DataFusionError::Execution(message)
            | DataFusionError::Configuration(message) => Self::invalid(in_words(message)),
            DataFusionError::SchemaError(error, _) => from_schema(error),
            DataFusionError::ArrowError(error, _) => from_arrow(error),
            DataFusionError::ParquetError(error) => from_parquet(error),
            DataFusionError::ObjectStore(error) => from_store(error),
            DataFusionError::IoError(error) => Self::new(ErrorKind::Io, error),
            DataFusionError::ResourcesExhausted(message) => {
                Self::new(ErrorKind::LimitExceeded, message)
                    .context("the query does not fit in its memory or spill space")
                    .with_help("raise `engine.memory_limit`, or lower `engine.threads`")
            }
            DataFusionError::External(error) => Self::invalid(error),
            DataFusionError::Internal(message) => Self::internal(in_words(message)),
            other => Self::internal(in_words(&other.strip_backtrace())),
        }
    }
}

impl Error {
    /// The error of a running query. DataFusion opens no files itself but those that it spills to.
    pub fn of_query(error: DataFusionError, spill_dir: &Path) -> Self {
        let is_full = |cause: &&std::io::Error| {
            use std::io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
            matches!(cause.kind(), FileTooLarge | QuotaExceeded | StorageFull)
        };
        let is_of_store = causes(&error).any(|cause| cause.is::<object_store::Error>());
        let full = causes(&error).find_map(|cause| cause.downcast_ref().filter(is_full));
        match full {
            Some(cause) if !is_of_store => {
                Self::new(ErrorKind::Io, cause).while_spilling(spill_dir)
            }
            _ => error.into(),
        }
    }

    /// Names the disk that failed, which is none that the statement names.
    pub(crate) fn while_spilling(self, folder: &Path) -> Self {
        self.context(format!("cannot spill to folder {}", folder.display()))
            .with_help("make room there, or set `engine.spill_dir` to another folder")
    }
}

impl From<ParserError> for Error {
    fn from(error: ParserError) -> Self {
        match error {
            ParserError::TokenizerError(message) | ParserError::ParserError(message) => {
                Self::syntax(format!("syntax error: {message}"))
            }
            ParserError::RecursionLimitExceeded => {
                let problem = "the statement is nested too deeply";
                Self::new(ErrorKind::LimitExceeded, problem)
            }
        }
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::find_in(&error).unwrap_or_else(|| from_arrow(&error))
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

fn from_schema(error: &SchemaError) -> Error {
    match error {
        SchemaError::FieldNotFound {
            field,
            valid_fields,
        } => missing_column(field, valid_fields),
        SchemaError::AmbiguousReference { field } => {
            Error::invalid(format!("column `{}` is ambiguous", field.name))
                .with_help("put its table's name or alias before it")
                .about(&field.name)
        }
        other => Error::invalid(other),
    }
}

fn missing_column(column: &Column, known: &[Column]) -> Error {
    let short = |other: &Column| match (&column.relation, &other.relation) {
        (Some(_), Some(table)) => format!("{}.{}", table.table(), other.name),
        _ => other.name.clone(),
    };
    let mut error = Error::invalid(format!("column `{}` does not exist", short(column)));
    if !known.is_empty() {
        let mut listed = Vec::from_iter(known.iter().take(LISTED_COLUMNS).map(short));
        listed.extend((known.len() > LISTED_COLUMNS).then(|| "...".into()));
        error = error.with_help(format!("here there are: {}", listed.join(", ")));
    }
    error.suggesting(&short(column), known.iter().map(short))
}

fn from_arrow(error: &ArrowError) -> Error {
    Error::invalid(match error {
        ArrowError::DivideByZero => "division by zero".into(),
        ArrowError::ArithmeticOverflow(what) => format!("overflow: {}", in_words(what)),
        other => in_words(&other.to_string()),
    })
}

/// A library's message, up to where it starts to print its own structures or to ask for a report.
fn in_words(message: &str) -> String {
    static NOT_FOR_USERS: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let structure = r"[:,]?\s*\[?(\w+\(\[?)*[A-Z]\w* \{ \w+:";
        Regex::new(&format!(r"{structure}|\.?\s*This issue was likely caused")).ok()
    });
    let pattern = NOT_FOR_USERS.as_ref();
    let before = pattern.and_then(|pattern| pattern.split(message).next());
    before.unwrap_or(message).to_owned()
}
