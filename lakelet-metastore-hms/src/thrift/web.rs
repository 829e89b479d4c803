//! Thrift over HTTP, as Hive 4 has it: each call is the body of a POST.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{Request, StatusCode};
use lakelet_core::network::{Undelivered, WebClient};
use lakelet_core::{Error, ErrorKind};
use url::Url;

use super::miss::Miss;
use crate::options::HmsOptions;

const THRIFT: &str = "application/x-thrift";

pub(super) struct WebLink {
    pub(super) client: Arc<WebClient>,
    pub(super) url: Url,
    pub(super) options: Arc<HmsOptions>,
}

impl WebLink {
    pub(super) async fn exchange(&self, message: Bytes) -> Result<Bytes, Miss> {
        let HmsOptions {
            user,
            token,
            timeout,
            ..
        } = self.options.as_ref();
        let mut request = Request::post(self.url.as_str())
            .header(CONTENT_TYPE, THRIFT)
            .header(ACCEPT, THRIFT)
            .header("x-actor-username", user);
        if let Some(token) = token {
            request = request.header(AUTHORIZATION, format!("Bearer {token}"));
        }
        let request = request
            .body(message)
            .map_err(|_| Miss::Rejected(Error::config("the `user` cannot go into a header")))?;
        let (head, body) = self.client.send(request, *timeout).await?.into_parts();
        let said = format!("it answers {}", head.status);
        Err(match head.status {
            status if status.is_success() => return Ok(body),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                let help = token.as_ref().map_or(
                    "give the catalog a `token`",
                    |_| "check that the catalog's `token` is right, and has not expired",
                );
                Miss::Rejected(Error::new(ErrorKind::Denied, said).with_help(help))
            }
            StatusCode::TOO_MANY_REQUESTS => Undelivered::NotSent(Error::unavailable(said)).into(),
            status if status.is_server_error() || status == StatusCode::REQUEST_TIMEOUT => {
                Undelivered::NoAnswer(Error::unavailable(said)).into()
            }
            _ => Miss::Rejected(
                Error::config(said)
                    .with_help("check the path in the catalog's `uri`; no redirect is followed"),
            ),
        })
    }
}
