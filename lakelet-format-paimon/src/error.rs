//! Turns the library's errors and panics into Lakelet's.

use std::error::Error as StdError;

use futures::TryFutureExt;
use lakelet_core::storage::Location;
use lakelet_core::{Error, ErrorKind, Result, without_panic};

pub(crate) fn from_library(error: paimon::Error) -> Error {
    describe(&error)
}

pub(crate) fn describe(error: &paimon::Error) -> Error {
    use paimon::Error as Library;
    if let Some(ours) = Error::find_in(error) {
        return ours;
    }
    match error {
        Library::Unsupported { message }
        | Library::IoUnsupported { message }
        | Library::ConfigInvalid { message } => Error::unsupported(message),
        Library::ResourceExhausted { message } => Error::new(ErrorKind::LimitExceeded, message),
        Library::DataInvalid { message, source } | Library::UnexpectedError { message, source } => {
            match source.as_deref() {
                Some(cause) => of_cause(cause, message),
                None => Error::corrupt(message),
            }
        }
        Library::DataUnexpected { message, source } => of_cause(source, message),
        Library::ParquetDataUnexpected { message, .. } => Error::corrupt(message),
        other => Error::corrupt(other),
    }
}

fn of_cause(cause: &(dyn StdError + 'static), message: &str) -> Error {
    Error::find_in(cause).unwrap_or_else(|| match cause.to_string() {
        cause if message.contains(&cause) => Error::corrupt(message),
        cause => Error::corrupt(cause).context(message),
    })
}

/// Runs a call into the library, whose decoders can panic on damaged files.
pub(crate) async fn guarded<T>(call: impl Future<Output = paimon::Result<T>>) -> Result<T> {
    without_panic(call.map_err(from_library)).await
}

/// What an error about a file starts with.
pub(crate) fn cannot_read(file: &Location) -> String {
    format!("cannot read file {file}")
}
