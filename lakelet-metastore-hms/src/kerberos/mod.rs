//! Logs in by Kerberos, and says why that fails.
//!
//! Each connection asks for credentials anew. So it finds a ticket cache that has been renewed, and with a
//! keytab the library itself gets new tickets as the old ones age.

mod gssapi;

use std::ffi::CString;
use std::sync::Arc;

use lakelet_core::config::CatalogOptions;
use lakelet_core::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use self::gssapi::{Context, Failure};

/// Kerberos's error codes count from here.
const FIRST_CODE: i32 = -1_765_328_384;
const UNKNOWN_CLIENT: i32 = 6;
const UNKNOWN_SERVER: i32 = 7;
const WRONG_KEY: [i32; 2] = [24, 31];
const EXPIRED: i32 = 32;
const SKEWED: [i32; 3] = [33, 37, 148];
const NO_KDC: [i32; 4] = [154, 156, 220, 224];
/// Of GSSAPI's major status.
const NO_CREDENTIALS: [u32; 2] = [7 << 16, 11 << 16];

#[derive(Clone)]
pub(crate) struct Kerberos {
    /// The server's, in which `_HOST` stands for its host.
    principal: String,
    keytab: Option<String>,
    user: Option<String>,
    /// Holds the tickets of the keytab, which one login at a time may renew.
    own_cache: Arc<Mutex<String>>,
}

/// One connection's side of a login.
pub(crate) struct Login {
    context: Context,
    /// As Hadoop's usual rule shortens the principal.
    pub(crate) user: String,
    pub(crate) server: String,
}

impl Kerberos {
    pub(crate) fn of(options: &CatalogOptions) -> Result<Option<Self>> {
        let [principal, keytab, user] = ["kerberos_principal", "keytab", "user"]
            .map(|key| options.given(key).map(str::to_owned));
        if principal.is_none() && keytab.is_some() {
            return Err(Error::config(
                "a `keytab` needs the server's `kerberos_principal`, such as hive/_HOST@EXAMPLE.COM",
            ));
        }
        let own_cache = Arc::new(Mutex::new(format!(
            "MEMORY:lakelet-{}",
            uuid::Uuid::new_v4()
        )));
        Ok(principal.map(|principal| Self {
            principal,
            keytab,
            user,
            own_cache,
        }))
    }

    /// Also gives the first token for the server.
    pub(crate) async fn begin(&self, host: &str) -> Result<(Login, Vec<u8>)> {
        let (kerberos, server) = (
            self.clone(),
            self.principal.replace("_HOST", &host.to_lowercase()),
        );
        let (report, outcome) = oneshot::channel();
        // A thread of its own, since the runtime would not shut down while one of its own waits for a KDC.
        std::thread::Builder::new()
            .spawn(move || report.send(kerberos.get_ticket(server)).is_ok())?;
        outcome.await.map_err(Error::internal)?
    }

    fn get_ticket(&self, server: String) -> Result<(Login, Vec<u8>)> {
        let cache = self.own_cache.lock();
        let mut store = Vec::new();
        if let Some(keytab) = &self.keytab {
            std::fs::File::open(keytab).map_err(|error| {
                Error::config(error).context(format!("cannot read the keytab {keytab}"))
            })?;
            for (key, value) in [
                (c"client_keytab", format!("FILE:{keytab}")),
                (c"ccache", cache.clone()),
            ] {
                store.push([key.to_owned(), CString::new(value).map_err(Error::config)?]);
            }
        }
        let begun = Context::new(&server, self.user.as_deref(), &store).and_then(|mut context| {
            let (token, _) = context.step(&[])?;
            Ok((context.user()?, context, token))
        });
        let (principal, context, token) =
            begun.map_err(|failure| self.explain(failure, &server))?;
        let user = principal
            .split(['/', '@'])
            .next()
            .unwrap_or_default()
            .to_owned();
        Ok((
            Login {
                context,
                user,
                server,
            },
            token,
        ))
    }

    fn explain(&self, failure: Failure, server: &str) -> Error {
        let Failure::Status { major, minor, text } = failure else {
            return failure.into();
        };
        let (problem, help) = match minor.wrapping_sub(FIRST_CODE) {
            UNKNOWN_SERVER => (
                &*format!("the KDC knows no principal {server}"),
                "set `kerberos_principal` to the server's own; its _HOST is the host in the `uri`",
            ),
            code if SKEWED.contains(&code) => (
                "this machine's clock is too far from the KDC's",
                "set the clock right, as with NTP",
            ),
            code if NO_KDC.contains(&code) => (
                "no KDC of the realm can be reached",
                "check the realm and its `kdc` in /etc/krb5.conf, or in KRB5_CONFIG",
            ),
            UNKNOWN_CLIENT => (
                "the KDC does not know the user",
                "check the catalog's `user`, and its `keytab`",
            ),
            code if self.keytab.is_some()
                && (WRONG_KEY.contains(&code) || NO_CREDENTIALS.contains(&major)) =>
            {
                (
                    "the keytab has no valid key for the user",
                    "check the catalog's `user` against `klist -k`, and that the keytab is current",
                )
            }
            code if code == EXPIRED || NO_CREDENTIALS.contains(&major) => (
                "there is no valid Kerberos ticket",
                "run kinit, or give the catalog a `keytab`",
            ),
            _ => (
                "Kerberos gives no ticket for it",
                "run kinit, and check `kerberos_principal` and /etc/krb5.conf",
            ),
        };
        Error::new(ErrorKind::Denied, text)
            .context(problem)
            .with_help(help)
    }
}

impl Login {
    /// The next token for the server, and whether it must answer that too.
    pub(crate) fn step(&mut self, answer: &[u8]) -> Result<(Vec<u8>, bool)> {
        Ok(self.context.step(answer)?)
    }

    pub(crate) fn wrap(&mut self, message: &[u8], encrypts: bool) -> Result<Vec<u8>> {
        Ok(self.context.wrap(message, encrypts)?)
    }

    pub(crate) fn open(&mut self, token: &[u8], must_be_encrypted: bool) -> Result<Vec<u8>> {
        match self.context.unwrap(token)? {
            (_, false) if must_be_encrypted => Err(Error::corrupt("a message is not encrypted")),
            (message, _) => Ok(message),
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::NoLibrary(text) => Self::unsupported(text)
                .with_help("install MIT Kerberos: the package libgssapi-krb5-2, or krb5-libs"),
            Failure::Status { text, .. } => Self::new(ErrorKind::Denied, text),
        }
    }
}
