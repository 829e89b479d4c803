//! Turns the SDK's errors into ours: what went wrong, and whether the call may have taken effect.

use std::error::Error as StdError;
use std::iter::successors;

use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_glue::error::{ProvideErrorMetadata, SdkError};
use lakelet_core::{Error, ErrorKind};

use crate::options::GlueOptions;

#[derive(Debug)]
pub(crate) enum Failure {
    /// Nothing was done, and asking again would change nothing.
    Refused(Error),
    /// Nothing was done, but a later call may pass.
    Throttled(Error),
    /// Nothing was sent.
    Unreachable(Error),
    /// The call may or may not have taken effect.
    NoAnswer(Error),
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let (Failure::Refused(error)
        | Failure::Throttled(error)
        | Failure::Unreachable(error)
        | Failure::NoAnswer(error)) = failure;
        error
    }
}

/// The two ends of a call, as errors name them.
pub(crate) struct Parties<'a> {
    options: &'a GlueOptions,
    glue: String,
}

impl<'a> Parties<'a> {
    pub(crate) fn new(options: &'a GlueOptions, client: &aws_sdk_glue::Client) -> Self {
        let region = client.config().region().map_or("", AsRef::as_ref);
        let glue = match &options.endpoint {
            Some(endpoint) => format!("Glue at {endpoint} ({region})"),
            None => format!("Glue in {region}"),
        };
        Self { options, glue }
    }

    pub(crate) fn timed_out(&self) -> Failure {
        let glue = &self.glue;
        let timeout = self.options.timeout;
        let error = Error::unavailable(format!("{glue} did not answer within {timeout:?}"));
        Failure::NoAnswer(error.with_help("check the network, or raise the catalog's `timeout`"))
    }

    pub(crate) fn explain<E>(&self, error: &SdkError<E>) -> Failure
    where
        E: ProvideErrorMetadata + StdError + 'static,
    {
        match (error.code(), error.raw_response()) {
            (Some(code), Some(response)) => {
                let message = error.message().unwrap_or_default();
                self.exception(code, message, response.status().is_server_error())
            }
            (None, Some(response)) => self.strange_answer(response.status().as_u16()),
            (_, None) => {
                let is_unsent = matches!(error, SdkError::ConstructionFailure(_));
                self.no_response(error, is_unsent)
            }
        }
    }

    /// An error that Glue reports, for a whole call or for one item of a batch.
    pub(crate) fn exception(&self, code: &str, message: &str, is_server_fault: bool) -> Failure {
        let glue = &self.glue;
        let source = &self.options.identity;
        let said = |kind| Error::new(kind, format!("{code}: {}", self.censored(message)));
        // These messages can quote the request, with its session token.
        let bad_keys = |what: &str, help: &str| {
            let error = Error::new(ErrorKind::Denied, format!("{glue} {what} ({code})"));
            Failure::Refused(error.with_help(format!("{help}; they came from {source}")))
        };
        let kind = match code {
            "EntityNotFoundException" => ErrorKind::NotFound,
            "AlreadyExistsException" => ErrorKind::AlreadyExists,
            "ConcurrentModificationException" | "VersionMismatchException" => ErrorKind::Conflict,
            "InvalidInputException" | "InvalidStateException" | "ValidationException" => {
                ErrorKind::Invalid
            }
            "ResourceNumberLimitExceededException" => ErrorKind::LimitExceeded,
            "PermissionTypeMismatchException" => ErrorKind::Denied,
            "ThrottlingException" | "Throttling" | "TooManyRequestsException" => {
                return self.throttled(said(ErrorKind::Unavailable));
            }
            "AccessDeniedException" | "AccessDenied" => {
                let help = "check the IAM and Lake Formation permissions of the credentials from";
                let error = said(ErrorKind::Denied).context(format!("{glue} denied access"));
                return Failure::Refused(error.with_help(format!("{help} {source}")));
            }
            "ExpiredTokenException" | "ExpiredToken" => {
                return bad_keys("says that the credentials have expired", "renew them");
            }
            "InvalidSignatureException" if message.contains("valid region") => {
                let what = "says that the credentials were used for the wrong region";
                return bad_keys(what, "make `region` match `endpoint`");
            }
            "InvalidSignatureException"
                if message.starts_with("Signature expired")
                    || message.starts_with("Signature not yet current") =>
            {
                let what = "refused the credentials for the time in the request";
                return bad_keys(what, "set this machine's clock");
            }
            "UnrecognizedClientException"
            | "InvalidSignatureException"
            | "IncompleteSignatureException"
            | "InvalidClientTokenId"
            | "SignatureDoesNotMatch" => {
                return bad_keys("says that the keys are wrong", "check them");
            }
            _ if is_server_fault || PASSING_FAULTS.contains(&code) => {
                let error = said(ErrorKind::Unavailable);
                return Failure::NoAnswer(error.context(format!("{glue} failed")));
            }
            _ => ErrorKind::Io,
        };
        Failure::Refused(said(kind))
    }

    pub(crate) fn throttled(&self, cause: Error) -> Failure {
        let glue = &self.glue;
        let timeout = self.options.timeout;
        let error = cause.context(format!("{glue} throttled every attempt within {timeout:?}"));
        Failure::Throttled(error.with_help("try again later, or raise the catalog's `timeout`"))
    }

    /// An answer with no error code: from a proxy, from another service, or cut short.
    fn strange_answer(&self, status: u16) -> Failure {
        let glue = &self.glue;
        let error = Error::unavailable(format!(
            "{glue} gave an answer that is not Glue's, with HTTP status {status}"
        ));
        match status {
            429 => self.throttled(Error::unavailable("HTTP status 429")),
            300..500 => Failure::Refused(error.with_help("check the catalog's `endpoint`")),
            _ => Failure::NoAnswer(error),
        }
    }

    fn no_response(&self, error: &(dyn StdError + 'static), is_unsent: bool) -> Failure {
        let causes: Vec<_> = successors(Some(error), |&error| error.source()).collect();
        let last = causes.last().map(ToString::to_string).unwrap_or_default();
        let glue = &self.glue;
        let cause = self.censored(&last);
        if causes.iter().any(|cause| cause.is::<CredentialsError>()) {
            let source = &self.options.identity;
            let error = Error::new(ErrorKind::Denied, cause)
                .context(format!("cannot get AWS credentials from {source}"));
            return Failure::Refused(error);
        }
        if is_unsent {
            return Failure::Refused(Error::invalid(cause).context(format!("cannot call {glue}")));
        }
        // The HTTP client tells a failure to connect from later ones only in words.
        let never_connected = causes.iter().map(ToString::to_string).any(|text| {
            text == "client error (Connect)" || text.starts_with("HTTP connect timeout")
        });
        let error = Error::unavailable(cause);
        if !never_connected {
            return Failure::NoAnswer(error.context(format!("{glue} did not answer")));
        }
        let help = "check the catalog's `region` and `endpoint`, and the network";
        let error = error.context(format!("cannot reach {glue}"));
        Failure::Unreachable(error.with_help(help))
    }

    /// The first line of a message, without the keys. Later lines are where AWS quotes a request.
    fn censored(&self, message: &str) -> String {
        let line = message.lines().next().unwrap_or_default().to_owned();
        let keys = self.options.identity.keys.iter();
        keys.flat_map(|keys| [Some(keys.secret_access_key()), keys.session_token()])
            .flatten()
            // A shorter one is a placeholder for an emulator, and would match ordinary words.
            .filter(|secret| secret.len() >= 8)
            .fold(line, |line, secret| line.replace(secret, "********"))
    }
}

/// Faults that Glue reports with status 400, though the request is not to blame.
const PASSING_FAULTS: [&str; 3] = [
    "InternalServiceException",
    "OperationTimeoutException",
    "FederationSourceRetryableException",
];
