//! Gets a call to one of the servers: connections, timeouts, failover and retries.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use lakelet_core::Error;
use parking_lot::Mutex;
use pilota::FastStr;
use pilota::thrift::ThriftException;
use tokio::time::{Instant, sleep, timeout_at};

use crate::options::HmsOptions;
use crate::thrift::calls::{Call, Exception, Thrown};
use crate::thrift::{Answer, Connection, Connector, Miss};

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
    options: Arc<HmsOptions>,
    connector: Connector,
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
        let connector = Connector::new(options);
        Self {
            options: Arc::clone(&connector.options),
            connector,
            preferred: AtomicUsize::new(0),
            idle: Mutex::default(),
        }
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.options.timeout
    }

    /// Whom new records and locks name.
    pub(crate) fn user(&self) -> FastStr {
        self.connector.user().into()
    }

    /// For the field in which Hive 3 takes the catalog of a record or a request.
    pub(crate) fn catalog(&self) -> Option<FastStr> {
        self.options.hive_catalog.as_ref().map(FastStr::new)
    }

    /// For the calls that have no such field, and take the catalog as a part of a database's name.
    pub(crate) fn qualified(&self, database: &str) -> FastStr {
        self.catalog().map_or(FastStr::new(database), |catalog| {
            format!("@{catalog}#{database}").into()
        })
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
        self.connector
            .open(&self.options.addresses[server], limit)
            .await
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
            if let Some(error) = miss.rejection() {
                return error.clone().context(format!(
                    "cannot use the Hive Metastore at {}",
                    self.options.addresses[server]
                ));
            }
            help = miss.help().unwrap_or(help);
            reasons.push(format!("{} {miss}", self.options.addresses[server]));
        }
        Error::unavailable(reasons.join("; "))
            .context("no answer from the Hive Metastore")
            .with_help(help)
    }
}
