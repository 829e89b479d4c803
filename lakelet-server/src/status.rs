//! Lakelet's errors as Flight's.

use lakelet_core::{Error, ErrorKind};
use tonic::{Code, Status};

/// The message travels in a header, percent-encoded, and clients refuse headers over 8 KiB.
const MAX_MESSAGE_BYTES: usize = 2_000;

pub(crate) type Reply<T> = Result<T, Status>;

pub(crate) fn status_of(error: impl Into<Error>) -> Status {
    let error = error.into();
    let code = match error.kind() {
        ErrorKind::Config | ErrorKind::Syntax | ErrorKind::Invalid => Code::InvalidArgument,
        ErrorKind::NotFound => Code::NotFound,
        ErrorKind::AlreadyExists => Code::AlreadyExists,
        ErrorKind::Unsupported => Code::Unimplemented,
        ErrorKind::Unavailable => Code::Unavailable,
        ErrorKind::Denied => Code::PermissionDenied,
        ErrorKind::Corrupt => Code::DataLoss,
        ErrorKind::Conflict => Code::Aborted,
        ErrorKind::UnknownOutcome => Code::Unknown,
        ErrorKind::LimitExceeded => Code::ResourceExhausted,
        _ => Code::Internal,
    };
    Status::new(code, shortened(error.to_string()))
}

pub(crate) fn malformed(cause: impl std::fmt::Display) -> Status {
    Status::invalid_argument(shortened(format!("the message is malformed: {cause}")))
}

/// The end stays, since it holds the cause and the help.
fn shortened(mut message: String) -> String {
    if message.len() > MAX_MESSAGE_BYTES {
        let start = message.floor_char_boundary(MAX_MESSAGE_BYTES / 2);
        let end = message.ceil_char_boundary(message.len() - MAX_MESSAGE_BYTES / 2);
        message.replace_range(start..end, " ... ");
    }
    message
}
