//! One HTTP request to a catalog. It follows no redirect, so a token reaches only the host that it was meant for.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::{Request, Response};
use reqwest::{Client, NoProxy, Proxy, redirect};
use tokio::sync::OnceCell;

use super::{Tls, bad_proxy, https_proxy};
use crate::error::causes;
use crate::{Error, ErrorKind, Result};

const MAX_ANSWER_BYTES: usize = 512 << 20;
/// A firewall may drop an idle connection without a word.
const MAX_IDLE_TIME: Duration = Duration::from_secs(15);

/// A pool of connections. It is made on first use, since that loads the system's certificates.
#[derive(Debug)]
pub struct WebClient {
    tls: Tls,
    connect_timeout: Duration,
    /// For plain HTTP, and for HTTPS.
    clients: [OnceCell<Client>; 2],
}

/// Why a request has no answer. Only an error of the kind `Unavailable` may pass by itself.
#[derive(Debug)]
pub enum Undelivered {
    /// The server has not seen it.
    NotSent(Error),
    /// It may or may not have been carried out.
    NoAnswer(Error),
}

impl WebClient {
    /// It connects to nothing yet.
    pub fn new(tls: Tls, connect_timeout: Duration) -> Self {
        Self {
            tls,
            connect_timeout,
            clients: Default::default(),
        }
    }

    /// The answer, whatever its status. The errors do not name the server.
    pub async fn send(
        &self,
        request: Request<Bytes>,
        limit: Duration,
    ) -> Result<Response<Bytes>, Undelivered> {
        let is_secure = request.uri().scheme_str() == Some("https");
        let client =
            self.clients[usize::from(is_secure)].get_or_try_init(async || self.build(is_secure));
        let client = client.await.map_err(Undelivered::NotSent)?;
        let exchange = async {
            let mut answer = client.execute(request.try_into()?).await?;
            let mut body = BytesMut::new();
            while let Some(chunk) = answer.chunk().await? {
                if body.len() + chunk.len() > MAX_ANSWER_BYTES {
                    let problem = format!("its answer is over {} MiB", MAX_ANSWER_BYTES >> 20);
                    return Err(Undelivered::NoAnswer(Error::new(
                        ErrorKind::LimitExceeded,
                        problem,
                    )));
                }
                body.extend_from_slice(&chunk);
            }
            Ok(Response::from(answer).map(|_| body.freeze()))
        };
        tokio::time::timeout(limit, exchange)
            .await
            .unwrap_or_else(|_| {
                let error = Error::unavailable(format!("it timed out after {limit:.0?}"));
                Err(Undelivered::NoAnswer(error.with_help(
                    "check its address, or raise the catalog's `timeout`",
                )))
            })
    }

    fn build(&self, is_secure: bool) -> Result<Client> {
        let mut builder = Client::builder()
            .user_agent(concat!("lakelet/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .connect_timeout(self.connect_timeout)
            .pool_idle_timeout(MAX_IDLE_TIME)
            .no_proxy();
        if !is_secure {
            return builder
                .use_rustls_tls()
                .tls_built_in_root_certs(false)
                .build()
                .map_err(Error::internal);
        }
        if let Some((address, exceptions)) = https_proxy() {
            let proxy = Proxy::https(address).map_err(bad_proxy)?;
            builder = builder.proxy(proxy.no_proxy(NoProxy::from_string(&exceptions)));
        }
        builder
            .use_preconfigured_tls(self.tls.load()?)
            .build()
            .map_err(Error::internal)
    }
}

impl From<reqwest::Error> for Undelivered {
    fn from(error: reqwest::Error) -> Self {
        let diagnosed = Tls::diagnose(&error);
        let cause = Error::unavailable(causes(&error).last().unwrap_or(&error));
        if !error.is_connect() && !error.is_builder() {
            let broken = cause
                .context("the connection broke off")
                .with_help("check whether it wants https://");
            return Self::NoAnswer(diagnosed.unwrap_or(broken));
        }
        let is_proxied =
            error.url().is_some_and(|url| url.scheme() == "https") && https_proxy().is_some();
        let help = format!(
            "check its address and its port{}",
            if is_proxied { ", and HTTPS_PROXY" } else { "" }
        );
        Self::NotSent(diagnosed.unwrap_or(cause.context("it cannot be reached").with_help(help)))
    }
}

impl From<Undelivered> for Error {
    fn from(failure: Undelivered) -> Self {
        let (Undelivered::NotSent(error) | Undelivered::NoAnswer(error)) = failure;
        error
    }
}
