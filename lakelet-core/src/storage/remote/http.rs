//! The HTTP under S3, GCS and Azure: timeouts, retries, and errors that name their cause.
//!
//! `object_store` does not retry a listing that breaks off, limits a download's whole time instead
//! of its pauses, and puts whole responses, which can repeat a token, in its errors.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::TryStreamExt;
use http::{HeaderValue, Response, StatusCode};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};
use tokio::time::timeout;

use super::conditional::{FORBID_OVERWRITE, ForbidOverwrite};
use super::region::BucketRegion;
use super::{Target, documents, refusal};
use crate::error::causes;
use crate::storage::Secret;
use crate::{Error, Result};

/// The longest wait for an answer, or for more of one.
const READ_TIMEOUT: Duration = Duration::from_secs(20);
/// A request gets another second for so many bytes that it must send first.
const SLOWEST_UPLOAD: usize = 64 << 10;
const MAX_UPLOAD_TIME: Duration = Duration::from_secs(280);
const FIRST_BACKOFF: Duration = Duration::from_millis(50);
const MAX_BACKOFF: Duration = Duration::from_secs(3);

#[derive(Clone, Debug)]
pub(super) struct Http {
    client: HttpClient,
    secret: Arc<Secret>,
    region: Option<Arc<BucketRegion>>,
}

/// Why an attempt failed in a way that another might not.
enum Fault {
    Unreachable(HttpError),
    Silent,
    BrokenOff(HttpError),
    Busy(Response<Bytes>),
}

impl Fault {
    fn attempts_allowed(&self) -> u32 {
        match self {
            Self::Silent => 2,
            Self::Unreachable(_) => 4,
            Self::BrokenOff(_) | Self::Busy(_) => 10,
        }
    }
}

impl From<HttpError> for Fault {
    fn from(error: HttpError) -> Self {
        match error.kind() {
            HttpErrorKind::Connect | HttpErrorKind::Timeout => Self::Unreachable(error),
            _ => Self::BrokenOff(error),
        }
    }
}

impl Http {
    pub(super) async fn new(target: &Target) -> Result<Self> {
        // Whether to use TLS was settled with the endpoint.
        let options = ClientOptions::new()
            .with_allow_http(true)
            .with_timeout_disabled();
        let connect = || async { ReqwestConnector::default().connect(&options) };
        let client = target.network.client.get_or_try_init(connect).await?;
        Ok(Self {
            client: client.clone(),
            secret: Arc::clone(&target.secret),
            region: None,
        })
    }

    pub(super) fn following(self, region: BucketRegion) -> Self {
        Self {
            region: Some(Arc::new(region)),
            ..self
        }
    }

    async fn exchange(&self, request: &HttpRequest) -> Result<Response<Bytes>> {
        let response = match &self.region {
            Some(region) => self.send_to_bucket(region, request).await?,
            None => self.send(request).await?,
        };
        if response.status().is_success() {
            documents::check(request.method(), request.uri(), response.body())?;
        }
        refusal::check(response, &self.secret)
    }

    /// A request for the wrong region has not been carried out, so any may be sent again.
    async fn send_to_bucket(
        &self,
        region: &BucketRegion,
        request: &HttpRequest,
    ) -> Result<Response<Bytes>> {
        let tried = region.current();
        let signed = region.request_for(&tried, request).await?;
        let response = self.send(&signed).await?;
        let Some(named) = refusal::redirection(&response).filter(|named| *named != tried) else {
            return Ok(response);
        };
        let signed = region.request_for(&named, request).await?;
        let response = self.send(&signed).await?;
        region.remember(named);
        Ok(response)
    }

    async fn send(&self, request: &HttpRequest) -> Result<Response<Bytes>> {
        let mut attempts = 0;
        loop {
            attempts += 1;
            match self.attempt(request).await {
                Ok(response) => return Ok(response),
                Err(fault)
                    if attempts >= fault.attempts_allowed() || !may_repeat(request, &fault) =>
                {
                    return Err(self.give_up(request, fault, attempts));
                }
                Err(_) => tokio::time::sleep(backoff(attempts)).await,
            }
        }
    }

    async fn attempt(&self, request: &HttpRequest) -> Result<Response<Bytes>, Fault> {
        let sending =
            Duration::from_secs((request.body().content_length() / SLOWEST_UPLOAD) as u64);
        let time_limit = READ_TIMEOUT + sending.min(MAX_UPLOAD_TIME);
        let answer = timeout(time_limit, self.client.execute(request.clone())).await;
        let (head, body) = answer.map_err(|_| Fault::Silent)??.into_parts();
        let mut body = body.bytes_stream();
        let mut chunks = Vec::new();
        while let Some(chunk) =
            (timeout(READ_TIMEOUT, body.try_next()).await).map_err(|_| Fault::Silent)??
        {
            chunks.push(chunk);
        }
        let bytes = match chunks.len() {
            1 => chunks.remove(0),
            _ => chunks.concat().into(),
        };
        let response = Response::from_parts(head, bytes);
        match response.status() {
            StatusCode::NOT_IMPLEMENTED => Ok(response),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT => {
                Err(Fault::Busy(response))
            }
            status if status.is_server_error() => Err(Fault::Busy(response)),
            _ => Ok(response),
        }
    }

    fn give_up(&self, request: &HttpRequest, fault: Fault, attempts: u32) -> Error {
        let uri = request.uri();
        let host = uri.authority().map_or("", |authority| authority.as_str());
        let endpoint = format!("{}://{host}", uri.scheme_str().unwrap_or_default());
        match fault {
            Fault::Unreachable(error) => Error::unavailable(root_cause(&error))
                .context(format!("cannot reach the endpoint {endpoint}"))
                .with_help("check the endpoint, its port, and whether it uses TLS"),
            Fault::Silent => Error::unavailable(format!("the endpoint {endpoint} does not answer")),
            Fault::BrokenOff(error) => Error::unavailable(root_cause(&error)).context(format!(
                "the connection to the endpoint {endpoint} broke off"
            )),
            Fault::Busy(response) => Error::unavailable(refusal::quote(&response, &self.secret))
                .context(format!(
                    "the endpoint {endpoint} is overloaded or failing (attempts: {attempts})"
                )),
        }
    }
}

/// A conditional write that was carried out would look like a conflict the second time.
fn may_repeat(request: &HttpRequest, fault: &Fault) -> bool {
    let is_conditional = ["if-match", "if-none-match", "x-goog-if-generation-match"]
        .iter()
        .chain(&FORBID_OVERWRITE)
        .any(|name| request.headers().contains_key(*name));
    let was_not_carried_out = match fault {
        Fault::Unreachable(error) => error.kind() == HttpErrorKind::Connect,
        Fault::Busy(response) => response.status() == StatusCode::TOO_MANY_REQUESTS,
        Fault::Silent | Fault::BrokenOff(_) => false,
    };
    request.method().is_safe() || !is_conditional || was_not_carried_out
}

/// Doubles each time, and is partly random so that requests which failed together part ways.
fn backoff(attempts: u32) -> Duration {
    let longest = (FIRST_BACKOFF * (1 << (attempts - 1))).min(MAX_BACKOFF);
    let percent = 50 + (RandomState::new().hash_one(attempts) % 50) as u32;
    longest * percent / 100
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}

#[async_trait]
impl HttpService for Http {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if request.extensions().get::<ForbidOverwrite>().is_some() {
            for name in FORBID_OVERWRITE {
                (request.headers_mut()).insert(name, HeaderValue::from_static("true"));
            }
        }
        match self.exchange(&request).await {
            Ok(response) => Ok(response.map(Into::into)),
            // `object_store` does not retry this kind.
            Err(error) => Err(HttpError::new(HttpErrorKind::Unknown, error)),
        }
    }
}

impl HttpConnector for Http {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}
