//! Keeps an error's kind on its way through DataFusion and the libraries under it.

use datafusion::arrow::error::ArrowError;
use datafusion::common::{Column, SchemaError};
use datafusion::error::DataFusionError;
use datafusion::parquet::errors::ParquetError;
use datafusion::sql::sqlparser::parser::ParserError;

use super::{Error, ErrorKind};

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
                Self::unsupported(format!("not supported: {what}"))
            }
            DataFusionError::Plan(message) if let Some(error) = missing_function(message) => error,
            DataFusionError::Plan(message)
            | DataFusionError::Execution(message)
            | DataFusionError::Configuration(message) => Self::invalid(message),
            DataFusionError::SchemaError(error, _) => from_schema(error),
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
    let short = |it: &Column| match (&column.relation, &it.relation) {
        (Some(_), Some(table)) => format!("{}.{}", table.table(), it.name),
        _ => it.name.clone(),
    };
    let mut error = Error::invalid(format!("column `{}` does not exist", short(column)));
    if !known.is_empty() {
        let listed = Vec::from_iter(known.iter().take(LISTED_COLUMNS).map(short)).join(", ");
        let more = if known.len() > LISTED_COLUMNS {
            ", ..."
        } else {
            ""
        };
        error = error.with_help(format!("here there are: {listed}{more}"));
    }
    error.suggesting(&short(column), known.iter().map(short))
}

/// DataFusion says this only in words, and always suggests a function, however unlike.
fn missing_function(message: &str) -> Option<Error> {
    let (name, nearest) = message
        .strip_prefix("Invalid function '")?
        .split_once("'.\nDid you mean '")?;
    let error = Error::invalid(format!("function `{name}` does not exist"));
    Some(error.suggesting(name, nearest.strip_suffix("'?")))
}
