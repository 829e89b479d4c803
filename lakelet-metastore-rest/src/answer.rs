//! What a server has answered, and the error that a refusal stands for.

use bytes::Bytes;
use http::StatusCode;
use lakelet_core::format::parse_deep_json;
use lakelet_core::redaction::MASK;
use lakelet_core::{Error, ErrorKind, Result};
use serde::de::DeserializeOwned;
use serde_json::Value;

const LONGEST_QUOTE: usize = 400;
/// Some servers say so that a token has expired.
const TOKEN_EXPIRED: u16 = 419;

pub(crate) struct Answer {
    pub(crate) status: StatusCode,
    pub(crate) body: Bytes,
    /// What the request has told the server, and no error may repeat.
    pub(crate) secret: Option<String>,
}

impl Answer {
    pub(crate) fn success(self) -> Result<Self> {
        if self.status.is_success() {
            return Ok(self);
        }
        Err(self.refusal())
    }

    /// `None` if the catalog itself, and not a gateway before it, says that there is no such thing.
    pub(crate) fn found(self) -> Result<Option<Self>> {
        match self.success() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// The parser's own message is left out, since it may quote a key.
    pub(crate) fn json<T: DeserializeOwned>(&self) -> Result<T> {
        parse_deep_json(&self.body).map_err(|_| Self::garbled())
    }

    pub(crate) fn garbled() -> Error {
        Error::corrupt("its answer is not that of an Iceberg REST catalog")
            .with_help("check the catalog's `uri`")
    }

    pub(crate) fn refuses_login(&self) -> bool {
        matches!(self.status.as_u16(), 401 | TOKEN_EXPIRED)
    }

    pub(crate) fn refusal(&self) -> Error {
        let (kind, message) = self.words();
        let is_of = |what: &str| kind.as_deref().is_some_and(|kind| kind.contains(what));
        let status = self.status;
        let said = match (&message, &kind) {
            (Some(words), _) | (_, Some(words)) => format!("the server answers {status}: {words}"),
            _ => format!("the server answers {status}"),
        };
        match status.as_u16() {
            _ if is_of("NoSuchWarehouse") => {
                Error::config(said).with_help("check the catalog's `warehouse`")
            }
            _ if is_of("NotEmpty") => Error::invalid(said),
            300..400 => Error::config(said)
                .with_help("no redirect is followed, so give the final address as the `uri`"),
            400 | 422 => Error::invalid(said),
            401 | 403 | TOKEN_EXPIRED => Error::new(ErrorKind::Denied, said),
            404 if kind.is_some() || message.is_some() => Error::not_found(said),
            404 | 405 | 406 | 501 => Error::unsupported(said),
            409 => Error::already_exists(said),
            408 | 429 | 502..=504 => Error::unavailable(said),
            _ => Error::new(ErrorKind::Io, said),
        }
    }

    /// The type and the message of an error, in the shapes of Iceberg, OAuth2 and AWS.
    fn words(&self) -> (Option<String>, Option<String>) {
        let json: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let first = |paths: &[&str]| {
            let mut text = paths
                .iter()
                .find_map(|path| json.pointer(path)?.as_str())?
                .to_owned();
            if let Some(secret) = &self.secret {
                text = text.replace(secret, MASK);
            }
            // AWS goes on with the request that it expected, and so with a session's token.
            let line = text
                .lines()
                .next()?
                .chars()
                .filter(|character| !character.is_control());
            Some(line.take(LONGEST_QUOTE).collect())
        };
        (
            first(&["/error/type", "/error"]),
            first(&[
                "/error/message",
                "/error_description",
                "/message",
                "/Message",
            ]),
        )
    }
}
