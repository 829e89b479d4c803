//! Gets a call to the catalog: its configuration, addresses, pages and retries.

use std::collections::HashSet;
use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, Request, StatusCode};
use lakelet_core::network::{Undelivered, WebClient, web_address};
use lakelet_core::{Error, ErrorKind, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde::Deserialize;
use serde_json::{Map, Value};
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep, timeout_at};
use url::Url;

use crate::answer::Answer;
use crate::login::{self, Login};
use crate::options::{Identity, RestOptions, below};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// A call that is throttled is tried for as long as its time allows.
const ATTEMPTS: u32 = 5;
const MAX_PAGES: usize = 100_000;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

pub(crate) struct Client {
    pub(crate) options: RestOptions,
    /// Tells it from every other client. The highest bit keeps it apart from the ids of sets of secrets.
    pub(crate) id: u64,
    web: WebClient,
    login: Login,
    settings: OnceCell<Settings>,
}

/// What the catalog says of itself.
pub(crate) struct Settings {
    uri: Url,
    prefix: String,
    pub(crate) separator: String,
    /// `None` if it does not say.
    endpoints: Option<Vec<String>>,
    pub(crate) properties: Map<String, Value>,
}

#[derive(Deserialize)]
struct Configuration {
    defaults: Option<Map<String, Value>>,
    overrides: Option<Map<String, Value>>,
    endpoints: Option<Vec<String>>,
}

pub(crate) fn escaped(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

impl Settings {
    /// Whether it has a call whose path ends so, if it says.
    pub(crate) fn offers(&self, ending: &str) -> Option<bool> {
        Some(
            self.endpoints
                .as_ref()?
                .iter()
                .any(|endpoint| endpoint.ends_with(ending)),
        )
    }
}

impl Client {
    pub(crate) fn new(options: RestOptions) -> Self {
        Self {
            id: uuid::Uuid::new_v4().as_u64_pair().1 | 1 << 63,
            web: WebClient::new(options.tls.clone(), options.connect_timeout),
            login: Login::default(),
            settings: OnceCell::new(),
            options,
        }
    }

    pub(crate) async fn settings(&self) -> Result<&Settings> {
        let fetch = async || {
            let error_context = || format!("cannot use the catalog at {}", self.options.uri);
            self.fetch_settings()
                .await
                .map_err(|error| error.context(error_context()))
        };
        self.settings.get_or_try_init(fetch).await
    }

    /// `path` is below the prefix, and may have a query.
    pub(crate) async fn get(&self, path: &str) -> Result<Answer> {
        Ok(self
            .send(Method::GET, self.url_of(path).await?, None)
            .await?)
    }

    /// It is never repeated once it may have been carried out. If no clear answer comes, the error is an
    /// `UnknownOutcome`.
    pub(crate) async fn write(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Answer> {
        let doubt = match self.send(method, self.url_of(path).await?, body).await {
            Ok(answer) if is_unclear(answer.status) => answer.refusal(),
            Err(Undelivered::NoAnswer(error)) => error,
            clear => return Ok(clear?),
        };
        Err(Error::unknown_outcome(doubt.summary())
            .context("the change may or may not have been made"))
    }

    /// The items of a listing, from all of its pages. `None` if what it lists does not exist.
    pub(crate) async fn list(&self, path: &str, key: &str) -> Result<Option<Vec<Value>>> {
        let joint = if path.contains('?') { '&' } else { '?' };
        let (mut items, mut token, mut seen) = (Vec::new(), String::new(), HashSet::new());
        while seen.len() < MAX_PAGES && seen.insert(token.clone()) {
            let answer = self
                .get(&format!("{path}{joint}pageToken={}", escaped(&token)))
                .await?;
            let Some(answer) = answer.found()? else {
                return Ok(None);
            };
            let mut page: Map<String, Value> = answer.json()?;
            match page.remove(key) {
                Some(Value::Array(more)) => items.extend(more),
                Some(Value::Null) => {}
                _ => return Err(Answer::garbled()),
            }
            match page.get("next-page-token").and_then(Value::as_str) {
                None | Some("") => return Ok(Some(items)),
                Some(next) => token = next.to_owned(),
            }
        }
        Err(Error::corrupt("the pages of its listing never end"))
    }

    async fn fetch_settings(&self) -> Result<Settings> {
        let options = &self.options;
        let mut url = below(&options.uri, "config");
        url.set_query(
            options
                .warehouse
                .as_deref()
                .map(|name| format!("warehouse={}", escaped(name)))
                .as_deref(),
        );
        let answer = self
            .send(Method::GET, url, None)
            .await?
            .success()
            .map_err(|error| {
                let help = match (error.kind(), &options.warehouse) {
                    (ErrorKind::Unsupported, _) => "check the path in the catalog's `uri`",
                    (ErrorKind::NotFound | ErrorKind::Invalid, Some(_)) => {
                        "check the catalog's `warehouse`, and its `uri`"
                    }
                    (ErrorKind::NotFound | ErrorKind::Invalid, None) => {
                        "check the catalog's `uri`, and whether it needs a `warehouse`"
                    }
                    _ => return error,
                };
                Error::config(error.summary()).with_help(help)
            })?;
        let Configuration {
            defaults,
            overrides,
            endpoints,
        } = answer.json()?;
        let properties = Map::from_iter(defaults.into_iter().chain(overrides).flatten());
        let text = |key| {
            properties
                .get(key)
                .and_then(Value::as_str)
                .filter(|text| !text.is_empty())
        };
        // Another host would be sent the token.
        let uri = text("uri")
            .and_then(|uri| web_address(uri).ok())
            .filter(|uri| uri.origin() == options.uri.origin());
        Ok(Settings {
            uri: uri.unwrap_or_else(|| options.uri.clone()),
            prefix: text("prefix")
                .map(|prefix| format!("{}/", prefix.trim_matches('/')))
                .unwrap_or_default(),
            separator: percent_decode_str(text("namespace-separator").unwrap_or("%1F"))
                .decode_utf8_lossy()
                .into(),
            endpoints: endpoints.filter(|all| !all.is_empty()),
            properties,
        })
    }

    async fn url_of(&self, path: &str) -> Result<Url> {
        let settings = self.settings().await?;
        let (path, query) = path
            .split_once('?')
            .map_or((path, None), |(path, query)| (path, Some(query)));
        let mut url = below(&settings.uri, &format!("{}{path}", settings.prefix));
        url.set_query(query);
        Ok(url)
    }

    async fn send(
        &self,
        method: Method,
        url: Url,
        body: Option<&Value>,
    ) -> Result<Answer, Undelivered> {
        let deadline = Instant::now() + self.options.timeout;
        let is_read = method == Method::GET;
        let mut may_log_in_again = matches!(self.options.identity, Identity::Client(_));
        let (mut attempts, mut pause) = (0, FIRST_PAUSE);
        loop {
            attempts += 1;
            let outcome = self.attempt(&method, &url, body, deadline).await;
            let may_pass = match &outcome {
                Ok(answer) if answer.refuses_login() && std::mem::take(&mut may_log_in_again) => {
                    self.login.forget(answer.secret.as_deref()).await;
                    continue;
                }
                Ok(answer) if answer.refuses_login() || answer.status == StatusCode::FORBIDDEN => {
                    let refusal = answer.refusal().context("access is denied");
                    return Err(Undelivered::NotSent(
                        refusal.with_help(login::advice(&self.options.identity)),
                    ));
                }
                Ok(answer) if answer.status == StatusCode::TOO_MANY_REQUESTS => true,
                _ if attempts >= ATTEMPTS => false,
                Ok(answer) => is_read && is_unclear(answer.status),
                Err(Undelivered::NotSent(error)) => error.kind() == ErrorKind::Unavailable,
                Err(Undelivered::NoAnswer(error)) => {
                    is_read && error.kind() == ErrorKind::Unavailable
                }
            };
            if !may_pass || Instant::now() + 2 * pause > deadline {
                return outcome;
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    async fn attempt(
        &self,
        method: &Method,
        url: &Url,
        body: Option<&Value>,
        deadline: Instant,
    ) -> Result<Answer, Undelivered> {
        let mut request = Request::builder()
            .method(method)
            .uri(url.as_str())
            .header(ACCEPT, "application/json");
        if body.is_some() {
            request = request.header(CONTENT_TYPE, "application/json");
        }
        if self.options.borrows_keys {
            request = request.header("x-iceberg-access-delegation", "vended-credentials");
        }
        let request = request.body(body.map_or(Bytes::new(), |json| json.to_string().into()));
        let mut request = request.map_err(|error| Undelivered::NotSent(Error::invalid(error)))?;
        request.headers_mut().extend(self.options.headers.clone());
        let signed = timeout_at(
            deadline,
            self.login.sign(&mut request, &self.options, &self.web),
        )
        .await;
        let signed = signed.unwrap_or_else(|_| {
            Err(Error::unavailable(
                "no token or keys came within its `timeout`",
            ))
        });
        let secret = signed.map_err(Undelivered::NotSent)?;

        let answer = self
            .web
            .send(request, deadline.saturating_duration_since(Instant::now()))
            .await;
        let silent = || format!("no answer from {}", url.authority());
        let (head, body) = match answer {
            Ok(answer) => answer.into_parts(),
            Err(Undelivered::NotSent(error)) => {
                return Err(Undelivered::NotSent(error.context(silent())));
            }
            Err(Undelivered::NoAnswer(error)) => {
                return Err(Undelivered::NoAnswer(error.context(silent())));
            }
        };
        Ok(Answer {
            status: head.status,
            body,
            secret,
        })
    }
}

/// A gateway may send these after the catalog has done its work.
fn is_unclear(status: StatusCode) -> bool {
    (status.is_server_error() && status != StatusCode::NOT_IMPLEMENTED)
        || status == StatusCode::REQUEST_TIMEOUT
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the client of {}", self.options.uri)
    }
}
