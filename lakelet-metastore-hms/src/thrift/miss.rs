//! How one attempt on one server went wrong, and what a user can do about it.

use std::time::Duration;
use std::{fmt, io};

use lakelet_core::network::{Tls, Undelivered};
use lakelet_core::{Error, ErrorKind};
use pilota::thrift::ThriftException;

pub(crate) enum Miss {
    Refused(io::Error),
    Unreachable(Duration),
    Dropped(io::ErrorKind),
    Silent(Duration),
    Garbled(String),
    /// The user, and what the server said.
    UserRefused(String, String),
    /// The login or TLS has failed, or the server wants another. No call was carried out.
    Rejected(Error),
    Undelivered(Undelivered),
    /// It happened while the connection was set up.
    BeforeCall(Box<Miss>),
}

impl Miss {
    pub(crate) fn was_sent(&self) -> bool {
        matches!(
            self,
            Self::Dropped(_)
                | Self::Silent(_)
                | Self::Garbled(_)
                | Self::Undelivered(Undelivered::NoAnswer(_))
        )
    }

    /// Whether another attempt is cheap and might do better, as during a restart.
    pub(crate) fn may_pass(&self) -> bool {
        match self {
            Self::BeforeCall(miss) => miss.may_pass(),
            _ => matches!(
                self,
                Self::Refused(_) | Self::Dropped(_) | Self::Undelivered(_)
            ),
        }
    }

    /// The error of one that no retry will mend.
    pub(crate) fn rejection(&self) -> Option<&Error> {
        match self {
            Self::BeforeCall(miss) => miss.rejection(),
            Self::Rejected(error) => Some(error),
            _ => None,
        }
    }

    pub(crate) fn help(&self) -> Option<&'static str> {
        match self {
            Self::Refused(_) | Self::Unreachable(_) | Self::Rejected(_) | Self::Undelivered(_) => {
                None
            }
            Self::BeforeCall(miss) => miss.help(),
            Self::UserRefused(..) => {
                Some("set the catalog's `user`, or HADOOP_USER_NAME, to one whom it accepts")
            }
            Self::Silent(_) => {
                Some("raise the catalog's `timeout`, or check that its `transport` is the server's")
            }
            Self::Dropped(_) | Self::Garbled(_) => Some(
                "the server may want TLS, so try `tls = true`; or check the catalog's `uri`, and that its `transport` (buffered or framed) is the server's",
            ),
        }
    }
}

impl From<io::Error> for Miss {
    fn from(error: io::Error) -> Self {
        Self::Dropped(error.kind())
    }
}

impl From<ThriftException> for Miss {
    fn from(exception: ThriftException) -> Self {
        match exception {
            ThriftException::Transport(error) => Self::Dropped(error.kind()),
            other => Self::Garbled(other.message().to_string()),
        }
    }
}

impl From<Undelivered> for Miss {
    fn from(failure: Undelivered) -> Self {
        match failure {
            Undelivered::NotSent(error) if error.kind() != ErrorKind::Unavailable => {
                Self::Rejected(error)
            }
            failure => Self::Undelivered(failure),
        }
    }
}

/// For a failure before the first call has its answer. In TLS 1.3 a server refuses a certificate so late.
pub(super) fn of_handshake(error: io::Error) -> Miss {
    Tls::diagnose(&error).map_or_else(|| error.into(), Miss::Rejected)
}

impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(error) => write!(f, "cannot be reached: {error}"),
            Self::Unreachable(limit) => write!(f, "timed out after {limit:.0?} of connecting"),
            Self::Dropped(kind) => write!(f, "closed the connection ({kind})"),
            Self::Silent(limit) => write!(f, "timed out after {limit:.0?}"),
            Self::Garbled(reason) => write!(f, "sent something that is no reply: {reason}"),
            Self::UserRefused(user, message) => write!(f, "refused the user `{user}`: {message}"),
            Self::Rejected(error)
            | Self::Undelivered(Undelivered::NotSent(error) | Undelivered::NoAnswer(error)) => {
                write!(f, "failed: {}", error.summary())
            }
            Self::BeforeCall(miss) => miss.fmt(f),
        }
    }
}
