//! A Thrift server on loopback that does what a test tells it to, for faults and for versions of
//! Hive that the interop suite does not have.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use hive_metastore::{
    ThriftHiveMetastoreSetUgiArgsRecv as SetUgi,
    ThriftHiveMetastoreSetUgiResultSend as SetUgiResult,
};
use pilota::thrift::binary::TBinaryProtocol;
use pilota::thrift::{
    ApplicationException, ApplicationExceptionKind, Message, TAsyncBinaryProtocol,
    TAsyncInputProtocol, TInputProtocol, TMessageIdentifier, TMessageType, TOutputProtocol, TType,
};
use pilota::{BufMut, Bytes, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

#[derive(Clone)]
pub struct Request {
    pub method: String,
    /// How many requests for this method came before.
    pub repeats: usize,
    /// Whom its connection has named in `set_ugi`.
    pub user: Option<String>,
    pub arguments: Bytes,
}

impl Request {
    pub fn arguments<T: Message>(&self) -> T {
        T::decode(&mut TBinaryProtocol::new(&mut self.arguments.clone(), true)).unwrap()
    }
}

#[derive(Clone)]
pub enum Action {
    Send(TMessageType, Vec<u8>),
    /// Sends these bytes with no header, and keeps the connection open.
    Raw(&'static [u8]),
    HangUp,
    StaySilent,
}

impl Action {
    /// Sends one of the generated `...ResultSend` unions.
    pub fn reply(result: impl Message) -> Self {
        Self::Send(TMessageType::Reply, encode(result))
    }

    /// Sends the empty result of a method that returns nothing.
    pub fn done() -> Self {
        Self::Send(TMessageType::Reply, vec![0])
    }

    /// Throws the exception that has this number in the method's `throws` clause.
    pub fn throw(number: u8, message: &'static str) -> Self {
        let exception = encode(hive_metastore::MetaException {
            message: Some(message.into()),
        });
        let field = vec![TType::Struct as u8, 0, number];
        Self::Send(TMessageType::Reply, [field, exception, vec![0]].concat())
    }

    pub fn unknown_method() -> Self {
        let kind = ApplicationExceptionKind::UNKNOWN_METHOD;
        let exception = ApplicationException::new(kind, "Invalid method name");
        Self::Send(TMessageType::Exception, encode(exception))
    }
}

type Script = dyn Fn(&Request) -> Action + Send + Sync;

/// It runs until its test's runtime ends.
#[derive(Clone)]
pub struct Responder {
    pub address: SocketAddr,
    framed: bool,
    script: Arc<Script>,
    /// The answer to `set_ugi`, which the script and the list of requests leave out.
    greeting: Arc<Mutex<Action>>,
    requests: watch::Sender<Vec<Request>>,
}

impl Responder {
    pub async fn start(script: impl Fn(&Request) -> Action + Send + Sync + 'static) -> Self {
        Self::start_on("127.0.0.1", false, script).await
    }

    pub async fn start_on(
        host: &str,
        framed: bool,
        script: impl Fn(&Request) -> Action + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind((host, 0)).await.unwrap();
        let responder = Self {
            address: listener.local_addr().unwrap(),
            framed,
            script: Arc::new(script),
            greeting: Arc::new(Mutex::new(Action::reply(SetUgiResult::Ok(Vec::new())))),
            requests: watch::Sender::default(),
        };
        let server = responder.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(server.clone().serve(stream));
            }
        });
        responder
    }

    pub fn uri(&self) -> String {
        format!("thrift://{}", self.address)
    }

    pub fn answer_set_ugi_with(&self, action: Action) {
        *self.greeting.lock().unwrap() = action;
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.borrow().clone()
    }

    /// The methods that were called, in order.
    pub fn methods(&self) -> Vec<String> {
        let requests = self.requests.borrow();
        requests.iter().map(|call| call.method.clone()).collect()
    }

    /// Waits for the first request for a method, and gives its arguments.
    pub async fn arguments_of<T: Message>(&self, method: &str) -> T {
        let find = |all: &[Request]| all.iter().find(|call| call.method == method).cloned();
        let mut requests = self.requests.subscribe();
        let arrival = requests.wait_for(|all| find(all).is_some());
        let arrived = tokio::time::timeout(std::time::Duration::from_secs(60), arrival).await;
        let all = arrived.expect(method).unwrap();
        find(&all).unwrap().arguments()
    }

    async fn serve(self, mut stream: TcpStream) -> Option<()> {
        let mut user = None;
        loop {
            let mut message = self.read_message(&mut stream).await?;
            let header = TBinaryProtocol::new(&mut message, true).read_message_begin();
            let mut header: TMessageIdentifier = header.unwrap();
            let earlier = self.methods().into_iter();
            let request = Request {
                method: header.name.to_string(),
                repeats: earlier.filter(|method| header.name == *method).count(),
                user: user.clone(),
                arguments: message,
            };
            let action = if request.method == "set_ugi" {
                user = Some(request.arguments::<SetUgi>().user_name.to_string());
                self.greeting.lock().unwrap().clone()
            } else {
                self.requests.send_modify(|all| all.push(request.clone()));
                (self.script)(&request)
            };
            let mut bytes = BytesMut::new();
            match action {
                Action::Send(message_type, body) => {
                    header.message_type = message_type;
                    let mut protocol = TBinaryProtocol::new(&mut bytes, false);
                    protocol.write_message_begin(&header).unwrap();
                    bytes.put_slice(&body);
                    if self.framed {
                        stream.write_u32(bytes.len() as u32).await.ok()?;
                    }
                }
                Action::Raw(raw) => bytes.put_slice(raw),
                Action::HangUp => return None,
                Action::StaySilent => {}
            }
            stream.write_all(&bytes).await.ok()?;
        }
    }

    async fn read_message(&self, stream: &mut TcpStream) -> Option<Bytes> {
        if self.framed {
            let length = usize::try_from(stream.read_i32().await.ok()?).ok()?;
            let mut frame = vec![0; length];
            stream.read_exact(&mut frame).await.ok()?;
            return Some(frame.into());
        }
        let mut message = Vec::new();
        while stream.read_buf(&mut message).await.ok()? > 0 {
            let mut protocol = TAsyncBinaryProtocol::new(message.as_slice());
            if protocol.read_message_begin().await.is_ok()
                && protocol.skip(TType::Struct).await.is_ok()
            {
                return Some(message.into());
            }
        }
        None
    }
}

pub fn encode(message: impl Message) -> Vec<u8> {
    let mut bytes = BytesMut::new();
    let mut protocol = TBinaryProtocol::new(&mut bytes, false);
    message.encode(&mut protocol).unwrap();
    bytes.to_vec()
}
