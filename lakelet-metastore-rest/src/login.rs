//! Shows who a request is from: by a token that is given or fetched, or by AWS's signature.

use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Request};
use lakelet_core::network::{AwsKeys, WebClient, header_text};
use lakelet_core::{Context, Error, ErrorKind, Result};
use serde_json::Value;
use tokio::sync::{Mutex, OnceCell};
use tokio::time::Instant;
use url::form_urlencoded::Serializer;

use crate::answer::Answer;
use crate::options::{Identity, OAuthClient, RestOptions};

/// A token is renewed halfway through its life, or so long before its end if that is later.
const MARGIN: Duration = Duration::from_secs(300);
/// Also for a token that names no end.
const LONGEST_LIFE: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub(crate) struct Login {
    /// With the time to renew it.
    fetched: Mutex<Option<(String, Instant)>>,
    /// With the region.
    aws: OnceCell<(AwsKeys, String)>,
}

impl Login {
    /// Returns the token that it has put there, if any.
    pub(crate) async fn sign(
        &self,
        request: &mut Request<Bytes>,
        options: &RestOptions,
        web: &WebClient,
    ) -> Result<Option<String>> {
        let token = match &options.identity {
            Identity::None => return Ok(None),
            Identity::Token(token) => token.clone(),
            Identity::Client(client) => self.token(client, options, web).await?,
            Identity::Aws { service, identity } => {
                let load = async || {
                    let config = identity.load(options.connect_timeout).await?;
                    let no_region = || {
                        Error::config("no AWS region is set for it")
                            .with_help("set the catalog's `region`")
                    };
                    Ok::<_, Error>((
                        AwsKeys::of(&config)?,
                        config.region().ok_or_else(no_region)?.to_string(),
                    ))
                };
                let (keys, region) = self.aws.get_or_try_init(load).await?;
                let signed = keys.sign(request, service, region).await;
                signed.map_err(|error| {
                    error.with_help(format!("the credentials come from {identity}"))
                })?;
                let token = request.headers().get("x-amz-security-token");
                return Ok(token
                    .and_then(|token| token.to_str().ok())
                    .map(str::to_owned));
            }
        };
        let mut header =
            HeaderValue::try_from(format!("Bearer {token}")).map_err(Error::internal)?;
        header.set_sensitive(true);
        request.headers_mut().insert(AUTHORIZATION, header);
        Ok(Some(token))
    }

    /// Forgets a token that was refused, unless another call has renewed it by now.
    pub(crate) async fn forget(&self, refused: Option<&str>) {
        self.fetched
            .lock()
            .await
            .take_if(|(token, _)| Some(token.as_str()) == refused);
    }

    async fn token(
        &self,
        client: &OAuthClient,
        options: &RestOptions,
        web: &WebClient,
    ) -> Result<String> {
        let mut fetched = self.fetched.lock().await;
        let (token, _) = match fetched.take() {
            Some(valid) if Instant::now() < valid.1 => fetched.insert(valid),
            _ => fetched.insert(
                fetch(client, options, web)
                    .await
                    .context(|| format!("cannot get a token from {}", client.server))?,
            ),
        };
        Ok(token.clone())
    }
}

async fn fetch(
    client: &OAuthClient,
    options: &RestOptions,
    web: &WebClient,
) -> Result<(String, Instant)> {
    let form = Serializer::new(String::new())
        .append_pair("grant_type", "client_credentials")
        .extend_pairs(client.id.iter().map(|id| ("client_id", id)))
        .append_pair("client_secret", &client.secret)
        .append_pair("scope", &client.scope)
        .finish();
    let request = Request::post(client.server.as_str())
        .header(CONTENT_TYPE, "application/x-www-form-urlencoded");
    let mut request = request.body(form.into()).map_err(Error::internal)?;
    if client.server.origin() == options.uri.origin() {
        request.headers_mut().extend(options.headers.clone());
    }
    let asked = Instant::now();
    let (head, body) = web.send(request, options.timeout).await?.into_parts();
    let answer = Answer {
        status: head.status,
        body,
        secret: Some(client.secret.clone()),
    };
    let answer = answer.success().map_err(|error| match error.kind() {
        ErrorKind::Unavailable | ErrorKind::Io => error,
        ErrorKind::Invalid | ErrorKind::Denied => Error::new(ErrorKind::Denied, error.summary())
            .with_help("check `client_id`, `client_secret` and `scope`"),
        _ => Error::config(error.summary())
            .with_help("set `oauth2_server_uri` to the address that gives out tokens"),
    })?;

    let json: Value = serde_json::from_slice(&answer.body).unwrap_or_default();
    let token = json["access_token"]
        .as_str()
        .and_then(|token| header_text(token).ok());
    let token = token.ok_or_else(|| {
        Error::corrupt("its answer has no token").with_help("check `oauth2_server_uri`")
    })?;
    // Microsoft's servers send it as text.
    let seconds = json["expires_in"]
        .as_u64()
        .or_else(|| json["expires_in"].as_str()?.parse().ok());
    let life = seconds
        .map_or(LONGEST_LIFE, Duration::from_secs)
        .min(LONGEST_LIFE);
    Ok((token, asked + (life / 2).max(life.saturating_sub(MARGIN))))
}

/// What to check when the catalog refuses a login.
pub(crate) fn advice(identity: &Identity) -> String {
    match identity {
        Identity::None => {
            "give the catalog a `token`, a `client_id` and `client_secret`, or a `signing_name`"
                .into()
        }
        Identity::Token(_) => {
            "check that the catalog's `token` is right, has not expired, and is allowed this".into()
        }
        Identity::Client(_) => {
            "check what the catalog's `client_id` is allowed, and its `scope`".into()
        }
        Identity::Aws { identity, .. } => format!(
            "check `signing_name`, `region`, this machine's clock, and the rights of {identity}"
        ),
    }
}
