//! A stand-in for S3 that serves a folder, for faults and for counting requests. The real protocol is
//! tested on MinIO, in the interop suite.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use crate::lake::files_under;

/// This bucket has OSS's way of creating a file only if it is absent. The others have none.
pub const LIKE_OSS: &str = "like-oss";

/// Small, so that listings come in pages.
const KEYS_PER_PAGE: usize = 100;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// The bucket and the key, decoded.
    pub path: String,
    pub query: HashMap<String, String>,
    pub headers: HashMap<String, String>,
}

impl Request {
    pub fn is_listing(&self) -> bool {
        self.query.contains_key("list-type")
    }

    pub fn key_id(&self) -> &str {
        let (_, credential) = self.headers["authorization"]
            .split_once("Credential=")
            .unwrap();
        credential.split('/').next().unwrap()
    }
}

/// What to do in place of an honest answer.
pub enum Fault {
    /// A status and an error code.
    Refuse(u16, &'static str),
    Redirect {
        region: &'static str,
    },
    /// This body, with status 200.
    Page(&'static str),
    HangUp,
    BreakOffInBody,
}

/// Takes a request and its number.
type Faults = Box<dyn Fn(&Request, usize) -> Option<Fault> + Send>;

struct State {
    requests: Vec<Request>,
    count: usize,
    faults: Faults,
}

/// Each subfolder of `root` is a bucket.
#[derive(Clone)]
pub struct S3 {
    pub port: u16,
    root: PathBuf,
    state: Arc<Mutex<State>>,
}

struct Reply {
    status: u16,
    headers: String,
    body: Vec<u8>,
}

impl S3 {
    pub fn serve(root: PathBuf) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let s3 = Self {
            port: listener.local_addr().unwrap().port(),
            root,
            state: Arc::new(Mutex::new(State {
                requests: Vec::new(),
                count: 0,
                faults: Box::new(|_, _| None),
            })),
        };
        let server = s3.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let server = server.clone();
                std::thread::spawn(move || server.converse(socket));
            }
        });
        s3
    }

    pub fn fail(&self, faults: impl Fn(&Request, usize) -> Option<Fault> + Send + 'static) {
        self.state.lock().unwrap().faults = Box::new(faults);
    }

    /// Those since the last call.
    pub fn requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.state.lock().unwrap().requests)
    }

    fn converse(&self, mut socket: TcpStream) -> Option<()> {
        let mut input = BufReader::new(socket.try_clone().ok()?);
        loop {
            let (request, body) = read_request(&mut input)?;
            let fault = {
                let mut state = self.state.lock().unwrap();
                state.requests.push(request.clone());
                state.count += 1;
                (state.faults)(&request, state.count)
            };
            let reply = match fault {
                Some(Fault::HangUp) => return None,
                Some(Fault::Refuse(status, code)) => refusal(&request, status, code),
                Some(Fault::Redirect { region }) => Reply {
                    headers: format!("x-amz-bucket-region: {region}\r\n"),
                    ..refusal(&request, 301, "PermanentRedirect")
                },
                Some(Fault::Page(body)) => Reply {
                    status: 200,
                    headers: String::new(),
                    body: body.into(),
                },
                Some(Fault::BreakOffInBody) | None => self.answer(&request, &body),
            };
            let Reply {
                status,
                headers,
                body,
            } = reply;
            let head = format!(
                "HTTP/1.1 {status} -\r\ncontent-length: {}\r\n{headers}\r\n",
                body.len()
            );
            let breaks_off = matches!(fault, Some(Fault::BreakOffInBody));
            let sent = match request.method.as_str() {
                "HEAD" => 0,
                _ if breaks_off => body.len() / 2,
                _ => body.len(),
            };
            socket
                .write_all(&[head.as_bytes(), &body[..sent]].concat())
                .ok()?;
            if breaks_off {
                return None;
            }
        }
    }

    fn answer(&self, request: &Request, sent: &[u8]) -> Reply {
        let bucket = self.root.join(request.path.split('/').next().unwrap());
        let file = self.root.join(&request.path);
        let mut reply = Reply {
            status: 200,
            headers: format!(
                "etag: {}\r\nlast-modified: Thu, 01 Jan 2026 00:00:00 GMT\r\n",
                e_tag(&file)
            ),
            body: Vec::new(),
        };
        if !bucket.exists() {
            return refusal(request, 404, "NoSuchBucket");
        } else if request.is_listing() {
            reply.body = listing(&bucket, &request.query).into();
        } else if request.headers.contains_key("if-none-match") && bucket.ends_with(LIKE_OSS) {
            return refusal(request, 501, "NotImplemented");
        } else if request.headers.contains_key("x-oss-forbid-overwrite")
            && bucket.ends_with(LIKE_OSS)
            && file.exists()
        {
            return refusal(request, 409, "FileAlreadyExists");
        } else if request.query.contains_key("delete") {
            reply.body = delete(&bucket, str::from_utf8(sent).unwrap()).into();
        } else if request.method == "PUT" {
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, sent).unwrap();
        } else if let Ok(bytes) = std::fs::read(file) {
            reply.body = bytes;
        } else {
            return refusal(request, 404, "NoSuchKey");
        }
        if let Some(range) = request.headers.get("range") {
            let (first, last) = range["bytes=".len()..].split_once('-').unwrap();
            let (first, size): (usize, _) = (first.parse().unwrap(), reply.body.len());
            if first >= size {
                return refusal(request, 416, "InvalidRange");
            }
            let last = last.parse().unwrap_or(size).min(size - 1);
            reply.status = 206;
            reply.headers += &format!("content-range: bytes {first}-{last}/{size}\r\n");
            reply.body = reply.body[first..=last].to_vec();
        }
        reply
    }
}

fn e_tag(file: &std::path::Path) -> String {
    let mut hasher = DefaultHasher::new();
    std::fs::read(file).ok().hash(&mut hasher);
    format!("\"{:x}\"", hasher.finish())
}

/// Like S3, it repeats the request's token.
fn refusal(request: &Request, status: u16, code: &str) -> Reply {
    let token = request
        .headers
        .get("x-amz-security-token")
        .map_or("", String::as_str);
    let details = format!("<Message>Not for {token}</Message><Token-0>{token}</Token-0>");
    Reply {
        status,
        headers: String::new(),
        body: format!("<Error><Code>{code}</Code>{details}</Error>").into(),
    }
}

fn delete(bucket: &std::path::Path, request: &str) -> String {
    let deleted = request.split("<Key>").skip(1).map(|rest| {
        let (key, _) = rest.split_once('<').unwrap();
        let _ = std::fs::remove_file(bucket.join(key));
        format!("<Deleted><Key>{key}</Key></Deleted>")
    });
    format!(
        "<DeleteResult>{}</DeleteResult>",
        String::from_iter(deleted)
    )
}

fn listing(bucket: &std::path::Path, query: &HashMap<String, String>) -> String {
    let prefix = query.get("prefix").map_or("", String::as_str);
    let entry = |file: PathBuf| {
        let key = file.strip_prefix(bucket).unwrap().to_str().unwrap();
        let folder = key.strip_prefix(prefix)?.split_once('/');
        Some(match folder.filter(|_| query.contains_key("delimiter")) {
            Some((name, _)) => {
                format!("<CommonPrefixes><Prefix>{prefix}{name}/</Prefix></CommonPrefixes>")
            }
            None => format!(
                "<Contents><Key>{key}</Key><Size>{}</Size><ETag>{}</ETag>\
                 <LastModified>2026-01-01T00:00:00Z</LastModified></Contents>",
                file.metadata().ok()?.len(),
                e_tag(&file)
            ),
        })
    };
    let mut entries: Vec<_> = files_under(bucket).into_iter().filter_map(entry).collect();
    entries.sort();
    entries.dedup();
    let start = query
        .get("continuation-token")
        .map_or(0, |token| token.parse().unwrap());
    let end = entries.len().min(start + KEYS_PER_PAGE);
    let next = if end < entries.len() {
        format!("<NextContinuationToken>{end}</NextContinuationToken>")
    } else {
        String::new()
    };
    format!(
        "<ListBucketResult>{}{next}</ListBucketResult>",
        entries[start..end].concat()
    )
}

fn read_request(input: &mut impl BufRead) -> Option<(Request, Vec<u8>)> {
    let mut lines = input.by_ref().lines().map_while(Result::ok);
    let first = lines.next()?;
    let mut words = first.split(' ');
    let (method, target) = (words.next()?, words.next()?);
    let headers: HashMap<_, _> = (lines.take_while(|line| !line.is_empty()))
        .filter_map(|line| {
            line.split_once(": ")
                .map(|(k, v)| (k.to_lowercase(), v.to_owned()))
        })
        .collect();
    let length = headers
        .get("content-length")
        .map_or(0, |length| length.parse().unwrap());
    let mut body = vec![0; length];
    input.read_exact(&mut body).ok()?;
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let request = Request {
        method: method.to_owned(),
        path: percent_encoding::percent_decode_str(&path[1..])
            .decode_utf8()
            .ok()?
            .into(),
        query: url::form_urlencoded::parse(query.as_bytes())
            .into_owned()
            .collect(),
        headers,
    };
    Some((request, body))
}
