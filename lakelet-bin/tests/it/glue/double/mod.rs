//! A loopback server that follows Glue's documentation, records its calls, and fails on request.

mod catalog;
mod expression;

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use serde_json::{Value, json};

pub use self::catalog::Catalog;

pub const REGION: &str = "eu-west-1";
pub const ACCOUNT: &str = "012345678901";
pub const ROLE_KEY_ID: &str = "ASSUMEDKEY";

#[derive(Clone, Debug)]
pub struct Call {
    pub operation: String,
    pub body: Value,
    pub key_id: String,
    pub region: String,
    pub session_token: Option<String>,
}

/// What happens in place of a proper answer.
#[derive(Clone)]
pub enum Fault {
    /// An HTTP status, an error code and a message.
    Exception(u16, &'static str, &'static str),
    /// An HTTP status and a body.
    Answer(u16, &'static str),
    /// The call takes effect, and then the connection closes.
    LostAnswer,
    /// The call takes effect, and the answer is to a second copy of it, as from a proxy that retries.
    Repeated,
    Silence,
    /// Another writer acts just before the call arrives.
    Race(fn(&mut Catalog)),
}

pub const THROTTLING: Fault = Fault::Exception(400, "ThrottlingException", "Rate exceeded");

#[derive(Default)]
pub struct State {
    /// By region and account.
    catalogs: HashMap<(String, String), Catalog>,
    /// An operation, its fault, and how many more calls meet it.
    faults: Vec<(&'static str, Fault, usize)>,
    calls: Vec<Call>,
}

impl State {
    pub fn catalog(&mut self, region: &str, account: &str) -> &mut Catalog {
        let key = (region.to_owned(), account.to_owned());
        self.catalogs.entry(key).or_default()
    }

    /// The catalog that a client gets unless it names another.
    pub fn own(&mut self) -> &mut Catalog {
        self.catalog(REGION, ACCOUNT)
    }

    fn take_fault(&mut self, operation: &str) -> Option<Fault> {
        let mut faults = self.faults.iter_mut();
        let (_, fault, left) = faults.find(|(name, _, left)| *name == operation && *left > 0)?;
        *left -= 1;
        Some(fault.clone())
    }
}

pub struct Double {
    pub endpoint: String,
    state: Arc<Mutex<State>>,
}

impl Double {
    /// It has one database, `db`.
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let double = Self {
            endpoint: format!("http://{}", listener.local_addr().unwrap()),
            state: Arc::default(),
        };
        double.state().own().add_database(json!({"Name": "db"}));
        let state = Arc::clone(&double.state);
        thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let state = Arc::clone(&state);
                thread::spawn(move || serve(&connection, &state));
            }
        });
        double
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn fail(&self, operation: &'static str, times: usize, fault: Fault) {
        self.state().faults.push((operation, fault, times));
    }

    /// The calls since this was last asked.
    pub fn calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.state().calls)
    }

    /// As [`Self::calls`], but only the bodies of one operation's.
    pub fn bodies(&self, operation: &str) -> Vec<Value> {
        let calls = self.calls().into_iter();
        let calls = calls.filter(|call| call.operation == operation);
        calls.map(|call| call.body).collect()
    }
}

fn serve(mut connection: &TcpStream, state: &Mutex<State>) -> Option<()> {
    let mut reader = BufReader::new(connection);
    loop {
        let call = read_call(&mut reader)?;
        let mut state = state.lock().unwrap();
        state.calls.push(call.clone());
        let (status, body) = match state.take_fault(&call.operation) {
            None => answer(&mut state, &call),
            Some(Fault::Exception(status, code, message)) => (status, exception(code, message)),
            Some(Fault::Answer(status, body)) => (status, body.to_owned()),
            Some(Fault::LostAnswer) => {
                answer(&mut state, &call);
                return None;
            }
            Some(Fault::Repeated) => {
                answer(&mut state, &call);
                answer(&mut state, &call)
            }
            Some(Fault::Silence) => continue,
            Some(Fault::Race(write)) => {
                write(state.own());
                answer(&mut state, &call)
            }
        };
        drop(state);
        let length = body.len();
        let response = format!("HTTP/1.1 {status} \r\nContent-Length: {length}\r\n\r\n{body}");
        connection.write_all(response.as_bytes()).ok()?;
    }
}

fn read_call(reader: &mut BufReader<&TcpStream>) -> Option<Call> {
    let lines = reader.by_ref().lines().map_while(Result::ok).skip(1);
    let headers: HashMap<_, _> = lines
        .map_while(|line| {
            let (name, value) = line.split_once(": ")?;
            Some((name.to_lowercase(), value.to_owned()))
        })
        .collect();
    let mut body = vec![0; headers.get("content-length")?.parse().ok()?];
    reader.read_exact(&mut body).ok()?;
    let (_, credential) = headers.get("authorization")?.split_once("Credential=")?;
    let scope: Vec<_> = credential.split('/').collect();
    // STS names its operation in a form, and only one is ever asked of it.
    let (operation, body) = match headers.get("x-amz-target") {
        Some(target) => (
            target.strip_prefix("AWSGlue.")?,
            serde_json::from_slice(&body).ok()?,
        ),
        None => ("AssumeRole", String::from_utf8(body).ok()?.into()),
    };
    Some(Call {
        operation: operation.to_owned(),
        body,
        key_id: scope[0].to_owned(),
        region: scope[2].to_owned(),
        session_token: headers.get("x-amz-security-token").cloned(),
    })
}

fn answer(state: &mut State, call: &Call) -> (u16, String) {
    if call.operation == "AssumeRole" {
        let reply = format!(
            "<AssumeRoleResponse><AssumeRoleResult><Credentials>\
             <AccessKeyId>{ROLE_KEY_ID}</AccessKeyId><SecretAccessKey>assumed</SecretAccessKey>\
             <SessionToken>assumed</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>\
             </Credentials></AssumeRoleResult></AssumeRoleResponse>"
        );
        return (200, reply);
    }
    let account = call.body["CatalogId"].as_str().unwrap_or(ACCOUNT);
    let catalog = state.catalog(&call.region, account);
    match catalog.answer(&call.operation, &call.body) {
        Ok(reply) => (200, reply.to_string()),
        Err(code) => (400, exception(code, "said the double")),
    }
}

fn exception(code: &str, message: &str) -> String {
    json!({"__type": code, "Message": message}).to_string()
}
