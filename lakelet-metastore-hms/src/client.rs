//! Gets a call to one of the servers: connections, timeouts, failover and retries.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use lakelet_core::Error;
use parking_lot::Mutex;
use pilota::thrift::ThriftException;
use tokio::time::{Instant, sleep, timeout_at};

use crate::options::{HmsOptions, current_user};
use crate::thrift::calls::{Call, Exception, SetUgi, Thrown};
use crate::thrift::{Answer, Connection};

/// The pauses before the second and third rounds over the servers.
const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(100), Duration::from_millis(400)];
const MAX_IDLE_CONNECTIONS: usize = 8;
/// A firewall may drop an idle connection without a word, and using it would cost a whole timeout.
const MAX_IDLE_TIME: Duration = Duration::from_secs(30);

/// Why a call gave no reply.
#[derive(Debug)]
pub(crate) enum Failure {
    /// No server could be reached, so nothing was sent.
    NotSent(Error),
    /// It was sent, and may or may not have been carried out.
    NoAnswer(Error),
    Exception(Exception),
}

impl Failure {
    pub(crate) fn is(&self, thrown: Thrown) -> bool {
        matches!(self, Self::Exception(exception) if exception.thrown == thrown)
    }
}

/// In a record that is left encoded.
impl From<ThriftException> for Failure {
    fn from(exception: ThriftException) -> Self {
        let cause = exception.message();
        let problem = format!("a record of the Hive Metastore is damaged: {cause}");
        Self::NotSent(Error::corrupt(problem))
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::NotSent(error) | Failure::NoAnswer(error) => error,
            Failure::Exception(exception) => exception.into(),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Client {
    options: HmsOptions,
    /// The server to try first: the one that last answered.
    preferred: AtomicUsize,
    idle: Mutex<Vec<Idle>>,
}

#[derive(Debug)]
struct Idle {
    connection: Connection,
    server: usize,
    since: Instant,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Read,
    Write,
}

impl Client {
    pub(crate) fn new(options: HmsOptions) -> Self {
        Self {
            options,
            preferred: AtomicUsize::new(0),
            idle: Mutex::default(),
        }
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.options.timeout
    }

    /// Makes a call that does no harm if it is carried out twice.
    pub(crate) async fn read<C: Call>(&self, call: &C) -> Result<C::Reply, Failure> {
        self.call(call, Mode::Read).await
    }

    /// Makes a call that is sent at most once.
    pub(crate) async fn write<C: Call>(&self, call: &C) -> Result<C::Reply, Failure> {
        self.call(call, Mode::Write).await
    }

    async fn call<C: Call>(&self, call: &C, mode: Mode) -> Result<C::Reply, Failure> {
        let deadline = Instant::now() + self.options.timeout;
        let count = self.options.addresses.len();
        let first = self.preferred.load(Ordering::Relaxed);
        let mut servers: Vec<_> = (first..count).chain(0..first).collect();
        let mut misses: Vec<Option<Miss>> = (0..count).map(|_| None).collect();
        let mut pauses = RETRY_PAUSES.into_iter();
        loop {
            for (tried, &server) in servers.iter().enumerate() {
                // A silent server must leave time for those after it.
                let left = deadline.saturating_duration_since(Instant::now());
                let share = left.div_f64((servers.len() - tried) as f64);
                let attempt = match mode {
                    Mode::Read => self.try_read(server, call, share).await,
                    // On an idle connection, a lost answer could not be told from a server that had
                    // hung up long before.
                    Mode::Write => match self.connect(server, share).await {
                        Ok(connection) => self.exchange(server, connection, call, deadline).await,
                        Err(miss) => Err(miss),
                    },
                };
                match attempt {
                    Ok(answer) => {
                        self.preferred.store(server, Ordering::Relaxed);
                        return answer.map_err(Failure::Exception);
                    }
                    Err(miss) if mode == Mode::Write && miss.was_sent() => {
                        let next = (server + 1) % count;
                        self.preferred.store(next, Ordering::Relaxed);
                        let error = self.explain([(server, miss)]);
                        let doubt = "the change may or may not have been made";
                        return Err(Failure::NoAnswer(error.context(doubt)));
                    }
                    Err(miss) => misses[server] = Some(miss),
                }
            }
            servers.retain(|server| misses[*server].as_ref().is_some_and(Miss::may_pass));
            match pauses.next() {
                Some(pause) if !servers.is_empty() && Instant::now() + 2 * pause < deadline => {
                    sleep(pause).await;
                }
                _ => break,
            }
        }
        let was_sent = misses.iter().flatten().any(Miss::was_sent);
        let error = self.explain(misses.into_iter().flatten().enumerate());
        if was_sent {
            return Err(Failure::NoAnswer(error));
        }
        Err(Failure::NotSent(error))
    }

    async fn try_read<C: Call>(
        &self,
        server: usize,
        call: &C,
        limit: Duration,
    ) -> Result<Answer<C>, Miss> {
        let deadline = Instant::now() + limit;
        if let Some(connection) = self.take_idle(server) {
            match self.exchange(server, connection, call, deadline).await {
                // A server that restarted has closed all our connections, and may well be up again.
                Err(Miss::Dropped(_)) => self.idle.lock().retain(|idle| idle.server != server),
                outcome => return outcome,
            }
        }
        let limit = deadline.saturating_duration_since(Instant::now());
        let connection = self.connect(server, limit).await?;
        self.exchange(server, connection, call, deadline).await
    }

    async fn connect(&self, server: usize, limit: Duration) -> Result<Connection, Miss> {
        let deadline = Instant::now() + limit;
        let connect_limit = limit.min(self.options.connect_timeout);
        let opening = Connection::open(&self.options.addresses[server], self.options.transport);
        let opened = tokio::time::timeout(connect_limit, opening).await;
        let mut connection = opened
            .map_err(|_| Miss::Unreachable(connect_limit))?
            .map_err(Miss::Refused)?;
        let introduced = timeout_at(deadline, introduce(&mut connection)).await;
        let introduced = introduced.unwrap_or(Err(Miss::Silent(limit)));
        introduced.map_err(|miss| Miss::BeforeCall(Box::new(miss)))?;
        Ok(connection)
    }

    async fn exchange<C: Call>(
        &self,
        server: usize,
        mut connection: Connection,
        call: &C,
        deadline: Instant,
    ) -> Result<Answer<C>, Miss> {
        let limit = deadline.saturating_duration_since(Instant::now());
        let exchanged = timeout_at(deadline, connection.exchange(call)).await;
        let answer = exchanged.map_err(|_| Miss::Silent(limit))??;
        let mut idle = self.idle.lock();
        if idle.len() == MAX_IDLE_CONNECTIONS {
            idle.remove(0);
        }
        idle.push(Idle {
            connection,
            server,
            since: Instant::now(),
        });
        Ok(answer)
    }

    fn take_idle(&self, server: usize) -> Option<Connection> {
        let mut idle = self.idle.lock();
        idle.retain(|idle| idle.since.elapsed() < MAX_IDLE_TIME);
        let newest = idle.iter().rposition(|idle| idle.server == server)?;
        Some(idle.remove(newest).connection)
    }

    fn explain(&self, misses: impl IntoIterator<Item = (usize, Miss)>) -> Error {
        let mut help = "check that the metastore is running, and the catalog's `uri`";
        let mut reasons = Vec::new();
        for (server, miss) in misses {
            help = miss.help().unwrap_or(help);
            reasons.push(format!("{} {miss}", self.options.addresses[server]));
        }
        Error::unavailable(reasons.join("; "))
            .context("no answer from the Hive Metastore")
            .with_help(help)
    }
}

/// Says whom the connection's calls run as. They would otherwise have the rights of the server's own
/// user. The server looks up the groups itself.
async fn introduce(connection: &mut Connection) -> Result<(), Miss> {
    let call = SetUgi {
        user_name: current_user().into(),
        group_names: Vec::new(),
    };
    match connection.exchange(&call).await? {
        Err(refusal) if refusal.thrown != Thrown::UnknownMethod => Err(Miss::UserRefused(refusal)),
        _ => Ok(()),
    }
}

/// How one attempt on one server went wrong.
enum Miss {
    Refused(io::Error),
    Unreachable(Duration),
    Dropped(io::ErrorKind),
    Silent(Duration),
    Garbled(String),
    UserRefused(Exception),
    /// It happened while the user was introduced.
    BeforeCall(Box<Miss>),
}

impl Miss {
    fn was_sent(&self) -> bool {
        !matches!(
            self,
            Self::Refused(_) | Self::Unreachable(_) | Self::BeforeCall(_)
        )
    }

    /// Whether another attempt is cheap and might do better, as during a restart.
    fn may_pass(&self) -> bool {
        match self {
            Self::BeforeCall(miss) => miss.may_pass(),
            _ => matches!(self, Self::Refused(_) | Self::Dropped(_)),
        }
    }

    fn help(&self) -> Option<&'static str> {
        match self {
            Self::Refused(_) | Self::Unreachable(_) => None,
            Self::BeforeCall(miss) => miss.help(),
            Self::UserRefused(_) => Some("set HADOOP_USER_NAME to a user whom it accepts"),
            Self::Silent(_) => {
                Some("raise the catalog's `timeout`, or check that its `transport` is the server's")
            }
            Self::Dropped(_) | Self::Garbled(_) => Some(
                "check the catalog's `uri`, and that its `transport` (buffered or framed) is the \
                 server's; Kerberos, TLS and HTTP are not supported",
            ),
        }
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

impl std::fmt::Display for Miss {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Refused(error) => write!(f, "cannot be reached: {error}"),
            Self::Unreachable(limit) => write!(f, "timed out after {limit:.0?} of connecting"),
            Self::Dropped(kind) => write!(f, "closed the connection ({kind})"),
            Self::Silent(limit) => write!(f, "timed out after {limit:.0?}"),
            Self::Garbled(reason) => write!(f, "sent something that is no reply: {reason}"),
            Self::UserRefused(Exception { message, .. }) => {
                write!(f, "refused the user `{}`: {message}", current_user())
            }
            Self::BeforeCall(miss) => miss.fmt(f),
        }
    }
}
