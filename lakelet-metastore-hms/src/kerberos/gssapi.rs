//! The few calls of the system's GSSAPI that a client needs, as RFC 2744 declares them.
//!
//! The library is loaded when it is first used, so that neither the build nor other users need it. The
//! crates for it all link it.
#![allow(unsafe_code, reason = "it calls a C library")]

use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use libloading::Library;

const LIBRARY: &str = "libgssapi_krb5.so.2";

/// 1.2.840.113554.1.2.2, and its form of names.
const KERBEROS: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02";
const PRINCIPAL_NAME: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01";

/// Mutual authentication, messages in order, confidentiality and integrity.
const WANTED: u32 = 2 | 8 | 16 | 32;
const CONTINUE_NEEDED: u32 = 1;
const INITIATE: c_int = 1;
const MAJOR_CODE: c_int = 1;
const MINOR_CODE: c_int = 2;

type Handle = *mut c_void;
type Release = unsafe extern "C" fn(*mut u32, *mut Handle) -> u32;

#[repr(C)]
struct Buffer {
    length: usize,
    bytes: *const u8,
}

#[repr(C)]
struct Oid {
    length: u32,
    bytes: *const u8,
}

#[repr(C)]
struct OidSet {
    count: usize,
    items: *const Oid,
}

#[repr(C)]
struct Settings {
    count: u32,
    pairs: *const [*const c_char; 2],
}

macro_rules! functions {
    ($($name:ident($($argument:ty),*);)*) => {
        struct Functions {
            $($name: unsafe extern "C" fn(*mut u32, $($argument),*) -> u32,)*
            _library: Library,
        }

        impl Functions {
            fn load() -> Result<Self, libloading::Error> {
                // SAFETY: each function has the type that its header gives it, and the library stays loaded.
                unsafe {
                    let library = Library::new(LIBRARY)?;
                    Ok(Self { $($name: *library.get(stringify!($name))?,)* _library: library })
                }
            }
        }
    };
}

// Each takes a place for the minor status first.
functions! {
    gss_import_name(*const Buffer, *const Oid, *mut Handle);
    gss_display_name(Handle, *mut Buffer, Handle);
    gss_release_name(*mut Handle);
    gss_acquire_cred_from(Handle, u32, *const OidSet, c_int, *const Settings, *mut Handle, Handle, Handle);
    gss_inquire_cred(Handle, *mut Handle, Handle, Handle, Handle);
    gss_release_cred(*mut Handle);
    gss_init_sec_context(Handle, *mut Handle, Handle, *const Oid, u32, u32, Handle, *const Buffer, Handle, *mut Buffer, Handle, Handle);
    gss_delete_sec_context(*mut Handle, *mut Buffer);
    gss_wrap(Handle, c_int, u32, *const Buffer, *mut c_int, *mut Buffer);
    gss_unwrap(Handle, *const Buffer, *mut Buffer, *mut c_int, Handle);
    gss_release_buffer(*mut Buffer);
    gss_display_status(u32, c_int, *const Oid, *mut u32, *mut Buffer);
}

#[derive(Clone, Debug)]
pub(super) enum Failure {
    NoLibrary(String),
    Status {
        major: u32,
        /// One of Kerberos's error codes.
        minor: i32,
        text: String,
    },
}

/// A name or credentials that the library has made.
struct Owned(Handle, Release);

/// One login, and then the keys that protect its messages.
pub(super) struct Context {
    gss: &'static Functions,
    credentials: Owned,
    server: Owned,
    handle: Handle,
}

// SAFETY: the library's objects may move between threads, and every call takes `&mut self`.
unsafe impl Send for Context {}

impl Buffer {
    const EMPTY: Self = Self {
        length: 0,
        bytes: null(),
    };

    fn of(bytes: &[u8]) -> Self {
        Self {
            length: bytes.len(),
            bytes: bytes.as_ptr(),
        }
    }
}

impl Oid {
    fn of(bytes: &'static [u8]) -> Self {
        Self {
            length: bytes.len() as u32,
            bytes: bytes.as_ptr(),
        }
    }
}

// SAFETY, of every call below: each pointer is to a local that outlives the call, is a handle of the
// library's that has not been released, or is null where the RFC allows that.
impl Functions {
    fn loaded() -> Result<&'static Self, Failure> {
        static LOADED: OnceLock<Result<Functions, Failure>> = OnceLock::new();
        let load = || {
            Self::load()
                .map_err(|_| Failure::NoLibrary(format!("the system's {LIBRARY} cannot be loaded")))
        };
        LOADED.get_or_init(load).as_ref().map_err(Clone::clone)
    }

    /// Makes a call that may fill a buffer, and gives its bytes and whether more steps follow.
    fn call(
        &self,
        call: impl FnOnce(*mut u32, *mut Buffer) -> u32,
    ) -> Result<(Vec<u8>, bool), Failure> {
        let (mut minor, mut output) = (0, Buffer::EMPTY);
        let major = call(&mut minor, &mut output);
        let bytes = self.take(output);
        if major <= CONTINUE_NEEDED {
            return Ok((bytes, major == CONTINUE_NEEDED));
        }
        let (code, kind) = if minor == 0 {
            (major, MAJOR_CODE)
        } else {
            (minor, MINOR_CODE)
        };
        let mut text = Buffer::EMPTY;
        unsafe { (self.gss_display_status)(&mut 0, code, kind, null(), &mut 0, &mut text) };
        let text = String::from_utf8_lossy(&self.take(text)).into_owned();
        Err(Failure::Status {
            major,
            minor: minor.cast_signed(),
            text,
        })
    }

    fn take(&self, mut buffer: Buffer) -> Vec<u8> {
        if buffer.bytes.is_null() {
            return Vec::new();
        }
        let bytes = unsafe { std::slice::from_raw_parts(buffer.bytes, buffer.length) }.to_vec();
        unsafe { (self.gss_release_buffer)(&mut 0, &mut buffer) };
        bytes
    }

    fn name(&self, principal: Option<&str>) -> Result<Owned, Failure> {
        let mut name = Owned(null_mut(), self.gss_release_name);
        if let Some(principal) = principal {
            let (text, form) = (Buffer::of(principal.as_bytes()), Oid::of(PRINCIPAL_NAME));
            self.call(|minor, _| unsafe {
                (self.gss_import_name)(minor, &text, &form, &mut name.0)
            })?;
        }
        Ok(name)
    }
}

impl Context {
    /// `store` says where the credentials are, if not in the usual ticket cache. This may wait for the KDC.
    pub(super) fn new(
        server: &str,
        user: Option<&str>,
        store: &[[CString; 2]],
    ) -> Result<Self, Failure> {
        let gss = Functions::loaded()?;
        let pairs = Vec::from_iter(
            store
                .iter()
                .map(|[key, value]| [key.as_ptr(), value.as_ptr()]),
        );
        let settings = Settings {
            count: pairs.len() as u32,
            pairs: pairs.as_ptr(),
        };
        let settings = if store.is_empty() {
            null()
        } else {
            &raw const settings
        };
        let (user, mechanism) = (gss.name(user)?, Oid::of(KERBEROS));
        let mechanisms = OidSet {
            count: 1,
            items: &mechanism,
        };
        let mut credentials = Owned(null_mut(), gss.gss_release_cred);
        gss.call(|minor, _| unsafe {
            (gss.gss_acquire_cred_from)(
                minor,
                user.0,
                u32::MAX,
                &mechanisms,
                INITIATE,
                settings,
                &mut credentials.0,
                null_mut(),
                null_mut(),
            )
        })?;
        Ok(Self {
            gss,
            credentials,
            server: gss.name(Some(server))?,
            handle: null_mut(),
        })
    }

    /// The principal of its credentials.
    pub(super) fn user(&mut self) -> Result<String, Failure> {
        let gss = self.gss;
        let mut name = gss.name(None)?;
        gss.call(|minor, _| unsafe {
            (gss.gss_inquire_cred)(
                minor,
                self.credentials.0,
                &mut name.0,
                null_mut(),
                null_mut(),
                null_mut(),
            )
        })?;
        let (text, _) = gss.call(|minor, text| unsafe {
            (gss.gss_display_name)(minor, name.0, text, null_mut())
        })?;
        Ok(String::from_utf8_lossy(&text).into_owned())
    }

    /// The token for the server, and whether it must answer again. The first step may wait for the KDC.
    pub(super) fn step(&mut self, answer: &[u8]) -> Result<(Vec<u8>, bool), Failure> {
        let (gss, answer, mechanism) = (self.gss, Buffer::of(answer), Oid::of(KERBEROS));
        gss.call(|minor, token| unsafe {
            (gss.gss_init_sec_context)(
                minor,
                self.credentials.0,
                &mut self.handle,
                self.server.0,
                &mechanism,
                WANTED,
                0,
                null_mut(),
                &answer,
                null_mut(),
                token,
                null_mut(),
                null_mut(),
            )
        })
    }

    pub(super) fn wrap(&mut self, message: &[u8], encrypts: bool) -> Result<Vec<u8>, Failure> {
        let (gss, message) = (self.gss, Buffer::of(message));
        let (token, _) = gss.call(|minor, token| unsafe {
            (gss.gss_wrap)(
                minor,
                self.handle,
                encrypts.into(),
                0,
                &message,
                null_mut(),
                token,
            )
        })?;
        Ok(token)
    }

    /// Also says whether the message was encrypted.
    pub(super) fn unwrap(&mut self, token: &[u8]) -> Result<(Vec<u8>, bool), Failure> {
        let (gss, token, mut was_encrypted) = (self.gss, Buffer::of(token), 0);
        let (message, _) = gss.call(|minor, message| unsafe {
            (gss.gss_unwrap)(
                minor,
                self.handle,
                &token,
                message,
                &mut was_encrypted,
                null_mut(),
            )
        })?;
        Ok((message, was_encrypted != 0))
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        if !self.0.is_null() {
            unsafe { (self.1)(&mut 0, &mut self.0) };
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if !self.handle.is_null() {
            unsafe { (self.gss.gss_delete_sec_context)(&mut 0, &mut self.handle, null_mut()) };
        }
    }
}
