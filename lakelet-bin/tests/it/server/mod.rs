//! `lakelet serve` and `lakelet worker`, as real processes on loopback.

mod calls;
mod client;
mod cluster;
mod confinement;
mod limits;
mod logins;
mod results;
mod sessions;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::Value;

pub use self::client::Client;
use crate::cli::User;
use crate::lake::Lake;

/// Only ends a hang.
const PATIENCE: Duration = Duration::from_secs(60);

/// Queries that do not end: one gives no row, and the other gives rows all the time.
const SILENT: &str = "SELECT count(*) FROM range(1000000000000000) WHERE value % 7 = 9";
const ENDLESS: &str = "SELECT * FROM range(1000000000000000)";

const WORKER_TOKEN: &str = "worker_token = 'between-us'";

/// A server or a worker, which is killed when this is dropped.
pub struct Process {
    pub address: String,
    child: Child,
    log: Arc<Mutex<Vec<Value>>>,
    _user: User,
}

impl Process {
    /// Serves the lake's embedded catalog. `settings` are the lines after `[server]`.
    pub fn server(lake: &Lake, settings: &str, workers: &[Process]) -> Self {
        let addresses = Vec::from_iter(workers.iter().map(|it| it.address.as_str())).join(",");
        let mut arguments = vec!["serve"];
        if !workers.is_empty() {
            arguments.extend(["--workers", &addresses]);
        }
        Self::start(Some(lake), &arguments, &lake.with_folders(settings))
    }

    /// It has no part in any lake's catalog.
    pub fn worker(settings: &str) -> Self {
        Self::start(None, &["worker"], settings)
    }

    pub fn two_workers() -> [Self; 2] {
        [(); 2].map(|()| Self::worker(WORKER_TOKEN))
    }

    fn start(lake: Option<&Lake>, arguments: &[&str], settings: &str) -> Self {
        let user = User::new();
        user.write("server.toml", format!("[server]\n{settings}"));
        let mut command = user.command(arguments);
        command.args(["--config", "server.toml", "--listen", "127.0.0.1:0"]);
        command.envs(lake.map(|lake| ("LAKELET_HOME", lake.path("home"))));
        let mut child = command.spawn().unwrap();

        let parsed = |line: String| serde_json::from_str(&line).unwrap_or(Value::String(line));
        let lines = BufReader::new(child.stderr.take().unwrap()).lines();
        let (mut lines, mut log) = (lines.map_while(Result::ok).map(parsed), Vec::new());
        let address = loop {
            log.push(
                lines
                    .next()
                    .unwrap_or_else(|| panic!("it did not start: {log:?}")),
            );
            if let Some(line) = log.last().filter(|line| line["message"] == "listening") {
                break line["address"].as_str().unwrap().to_owned();
            }
        };
        let log = Arc::new(Mutex::new(log));
        let written = Arc::clone(&log);
        std::thread::spawn(move || lines.for_each(|line| written.lock().unwrap().push(line)));
        Self {
            address,
            child,
            log,
            _user: user,
        }
    }

    pub async fn client(&self) -> Client {
        Client::connect(&self.address).await
    }

    /// The body of a page.
    pub fn get(&self, path: &str) -> String {
        let (mut socket, mut answer) = (TcpStream::connect(&self.address).unwrap(), String::new());
        write!(socket, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        socket.read_to_string(&mut answer).unwrap();
        answer.split_once("\r\n\r\n").unwrap().1.to_owned()
    }

    pub fn metric(&self, name: &str) -> u64 {
        let (page, start) = (self.get("/metrics"), format!("lakelet_{name} "));
        let value = page.lines().find_map(|line| line.strip_prefix(&start));
        value.map_or(0, |value| value.parse().unwrap())
    }

    pub async fn until_metric(&self, name: &str, value: u64) {
        until(&format!("{name} = {value}"), || self.metric(name) == value).await;
    }

    pub fn log(&self) -> Vec<Value> {
        self.log.lock().unwrap().clone()
    }

    /// Waits for a line of the log whose field holds this text.
    pub async fn logged(&self, field: &str, text: &str) -> Value {
        let is_it = |line: &Value| line[field].as_str().is_some_and(|it| it.contains(text));
        until(text, || self.log().iter().any(is_it)).await;
        self.log().into_iter().find(is_it).unwrap()
    }

    pub fn signal(&self, name: &str) {
        let script = format!("kill -{name} {}", self.child.id());
        assert!(
            Command::new("sh")
                .args(["-c", &script])
                .status()
                .unwrap()
                .success()
        );
    }

    pub async fn exit(&mut self) -> ExitStatus {
        until("the exit", || self.child.try_wait().unwrap().is_some()).await;
        self.child.wait().unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            self.log()
                .iter()
                .rev()
                .take(10)
                .rev()
                .for_each(|line| eprintln!("{line}"));
        }
    }
}

async fn until(awaited: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "waited in vain for {awaited}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// The lake, with its SQL sent to a server that spreads even the smallest scan over these workers.
pub async fn on_cluster(mut lake: Lake, workers: &[Process]) -> Lake {
    let settings = format!("trust_clients = true\nspread_above = 1\n{WORKER_TOKEN}");
    let server = Process::server(&lake, &settings, workers);
    lake.remote = Some((server.client().await, server));
    lake
}
