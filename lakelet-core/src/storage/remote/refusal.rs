//! Reads why S3, GCS or Azure refused a request.

use bytes::Bytes;
use http::{Response, StatusCode};

use crate::storage::Secret;
use crate::{Error, ErrorKind, Result};

const LONGEST_QUOTE: usize = 400;

/// Passes on successes, and the answers about one object that `object_store` has errors for.
pub(super) fn check(response: Response<Bytes>, secret: &Secret) -> Result<Response<Bytes>> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let name = name(&response);
    let denied = |message| Error::new(ErrorKind::Denied, format!("{message} ({name})"));
    let code = code(&response).unwrap_or_default();
    Err(match (status, code.as_str()) {
        // Not `NotFound`, which callers take for a folder that is empty.
        (_, "NoSuchBucket") => Error::config("the bucket does not exist"),
        (_, "ContainerNotFound" | "FilesystemNotFound") => {
            Error::config("the container does not exist")
        }
        (_, "InvalidAccessKeyId") => denied("the keys are wrong: the key id is unknown"),
        (_, "SignatureDoesNotMatch") => {
            denied("the keys are wrong: the secret key does not go with the key id")
        }
        (_, "InvalidToken" | "InvalidTokenId") => {
            denied("the keys are wrong: the session token is not valid")
        }
        (_, "ExpiredToken" | "TokenRefreshRequired" | "SecurityTokenExpired") => {
            denied("the keys have expired")
        }
        (StatusCode::UNAUTHORIZED, _) | (_, "AuthenticationFailed" | "InvalidSecurity") => {
            denied("the keys are wrong or have expired")
        }
        (_, "RequestTimeTooSkewed") => denied("this machine's clock is too far from the store's"),
        (_, "InvalidObjectState" | "BlobArchived") => {
            Error::unsupported("the file is archived").with_help("restore it first")
        }
        _ if is_wrong_region(&response) => wrong_region(&response),
        (StatusCode::FORBIDDEN, _) => {
            Error::new(ErrorKind::Denied, quote(&response, secret)).context("access is denied")
        }
        (StatusCode::RANGE_NOT_SATISFIABLE, _) => Error::corrupt("the file is cut short"),
        (
            StatusCode::NOT_FOUND
            | StatusCode::NOT_MODIFIED
            | StatusCode::PRECONDITION_FAILED
            | StatusCode::CONFLICT,
            _,
        ) => return Ok(response.map(|_| Bytes::new())),
        _ => Error::new(ErrorKind::Io, quote(&response, secret)),
    })
}

/// The store's own words. Only its message is quoted: other parts repeat the request's headers.
pub(super) fn quote(response: &Response<Bytes>, secret: &Secret) -> String {
    let message = secret.masked(&element(response, "Message").unwrap_or_default());
    let line = message.lines().next().unwrap_or_default();
    let printable = line.chars().filter(|c| !c.is_control()).take(LONGEST_QUOTE);
    match String::from_iter(printable).as_str() {
        "" => format!("the store answered {}", name(response)),
        message => format!("the store answered {}: {message}", name(response)),
    }
}

/// The bucket's region, if the request may have been refused for being meant for another. The answer
/// to a HEAD has no code.
pub(super) fn redirection(response: &Response<Bytes>) -> Option<String> {
    let may_be_about_region = matches!(
        response.status(),
        StatusCode::MOVED_PERMANENTLY | StatusCode::BAD_REQUEST
    );
    may_be_about_region.then(|| bucket_region(response))?
}

fn is_wrong_region(response: &Response<Bytes>) -> bool {
    let code = code(response).unwrap_or_default();
    let is_about_region = [
        "AuthorizationHeaderMalformed",
        "IllegalLocationConstraintException",
    ];
    response.status() == StatusCode::MOVED_PERMANENTLY
        || code == "InvalidRegion"
        || (is_about_region.contains(&code.as_str()) && bucket_region(response).is_some())
}

fn wrong_region(response: &Response<Bytes>) -> Error {
    match bucket_region(response) {
        Some(region) => Error::config(format!("the region is wrong: the bucket is in {region}"))
            .with_help(format!("give its secret the option REGION '{region}'")),
        None => Error::config(format!("the region is wrong ({})", name(response)))
            .with_help("give its secret the bucket's REGION"),
    }
}

fn bucket_region(response: &Response<Bytes>) -> Option<String> {
    word(response, "x-amz-bucket-region", "Region")
}

fn code(response: &Response<Bytes>) -> Option<String> {
    word(response, "x-ms-error-code", "Code")
}

fn name(response: &Response<Bytes>) -> String {
    code(response).unwrap_or_else(|| format!("HTTP {}", response.status()))
}

/// From a header, or else from the body.
fn word(response: &Response<Bytes>, header: &str, tag: &str) -> Option<String> {
    let header = response.headers().get(header);
    let header = header.and_then(|value| value.to_str().ok());
    let is_word = |text: &String| {
        (1..64).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    (header.map(str::to_owned).or_else(|| element(response, tag))).filter(is_word)
}

fn element(response: &Response<Bytes>, tag: &str) -> Option<String> {
    let body = std::str::from_utf8(response.body()).ok()?;
    let (_, rest) = body.split_once(&format!("<{tag}>"))?;
    let (text, _) = rest.split_once('<')?;
    Some(text.replace("&quot;", "\"").replace("&#39;", "'"))
}
