//! The one error type.

mod conversions;

use std::fmt;
use std::ops::Range;
use std::panic::AssertUnwindSafe;

use futures::FutureExt;

use crate::redaction;

/// A result whose error is Lakelet's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Makes an error of a panic in `work`. Other people's decoders can panic on damaged files.
pub async fn without_panic<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let outcome = AssertUnwindSafe(work).catch_unwind().await;
    outcome.unwrap_or_else(|panic| Err(Error::from_panic(&*panic)))
}

/// What went wrong, for callers to match on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The configuration, or an option of a catalog, is wrong.
    Config,
    /// The SQL does not parse.
    Syntax,
    /// The statement parses, but makes no sense, or fails on the values it meets.
    Invalid,
    /// A catalog, schema, table, version or file does not exist.
    NotFound,
    /// The thing to create is already there.
    AlreadyExists,
    /// Lakelet cannot honour this table, option or statement.
    Unsupported,
    /// A metastore or store cannot be reached, or does not answer.
    Unavailable,
    /// Access was denied, or the catalog is read-only.
    Denied,
    /// A file or record is damaged.
    Corrupt,
    /// Another writer got there first.
    Conflict,
    /// A commit was sent, and it is not known whether it took effect.
    UnknownOutcome,
    /// Memory, or another stated limit, ran out.
    LimitExceeded,
    /// Reading or writing failed for another reason.
    Io,
    /// A fault in Lakelet or in a library under it.
    Internal,
}

/// An error that says what failed, then why, then what to do.
///
/// ```text
/// cannot read table prod.sales.orders
///   cause: it is a Paimon table, and this build has no `paimon` feature
///   help: use a build with the `paimon` feature
/// ```
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    /// The innermost cause first.
    messages: Vec<String>,
    help: Option<String>,
    /// Where in the SQL its cause is.
    pub place: Option<Place>,
}

/// What an error is about in its statement. The first two become the third on their way out.
#[derive(Clone, Debug)]
pub enum Place {
    /// Wherever this name is, which may have dots.
    Name(String),
    /// The token at this byte.
    Offset(usize),
    /// These bytes.
    Span(Range<usize>),
}

macro_rules! constructors {
    ($($name:ident => $kind:ident),* $(,)?) => {$(
        #[doc = concat!("An error of kind [`ErrorKind::", stringify!($kind), "`].")]
        pub fn $name(message: impl fmt::Display) -> Self {
            Self::new(ErrorKind::$kind, message)
        }
    )*};
}

impl Error {
    /// An error with one message.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self {
            kind,
            messages: vec![masked(message)],
            help: None,
            place: None,
        }
    }

    constructors! {
        config => Config,
        syntax => Syntax,
        invalid => Invalid,
        not_found => NotFound,
        already_exists => AlreadyExists,
        unsupported => Unsupported,
        unavailable => Unavailable,
        corrupt => Corrupt,
        conflict => Conflict,
        unknown_outcome => UnknownOutcome,
        internal => Internal,
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The bytes of the SQL text that the error is about, if that is known.
    pub fn span(&self) -> Option<Range<usize>> {
        match &self.place {
            Some(Place::Span(span)) => Some(span.clone()),
            _ => None,
        }
    }

    /// Says what was being done; the messages so far become its cause.
    #[must_use]
    pub fn context(mut self, message: impl fmt::Display) -> Self {
        let message = masked(message);
        if !self.messages.contains(&message) {
            self.messages.push(message);
        }
        self
    }

    /// Says what the user can do about it.
    #[must_use]
    pub fn with_help(mut self, help: impl fmt::Display) -> Self {
        self.help = Some(masked(help));
        self
    }

    /// Points at a mistyped name, and suggests the nearest candidate, if one is near enough.
    #[must_use]
    pub fn suggesting(mut self, typed: &str, names: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self = self.about(typed);
        let typed = typed.to_lowercase();
        let similarity = |name: &str| strsim::jaro_winkler(&typed, &name.to_lowercase());
        let nearest = names
            .into_iter()
            .map(|name| (similarity(name.as_ref()), name))
            .filter(|(similarity, _)| *similarity > 0.8)
            .max_by(|a, b| a.0.total_cmp(&b.0));
        match nearest {
            Some((_, name)) => self.with_help(format!("did you mean `{}`?", name.as_ref())),
            None => self,
        }
    }

    /// Points at this name, wherever the SQL has it.
    pub fn about(mut self, name: &str) -> Self {
        self.place = Some(Place::Name(name.to_owned()));
        self
    }

    /// Points at a byte of the SQL.
    pub fn at(mut self, offset: usize) -> Self {
        self.place = Some(Place::Offset(offset));
        self
    }

    /// For an error in a part of a text, when that part starts at this byte.
    pub fn shifted(mut self, start: isize) -> Self {
        if let Some(Place::Offset(offset)) = &mut self.place {
            *offset = offset.saturating_add_signed(start);
        }
        self
    }

    /// The innermost message.
    pub fn cause_mut(&mut self) -> &mut String {
        &mut self.messages[0]
    }

    /// The messages on one line, without the help: for a table cell or a notice.
    pub fn summary(&self) -> String {
        let messages: Vec<_> = self.messages.iter().rev().map(String::as_str).collect();
        messages.join(": ")
    }

    /// The Lakelet error among the causes of a library's error, if it passed through there.
    pub fn find_in(error: &(dyn std::error::Error + 'static)) -> Option<Self> {
        causes(error).find_map(|error| error.downcast_ref::<Self>().cloned())
    }

    /// Describes a caught panic. Decoders can panic on damaged files, which must not end a query
    /// without a word on the file.
    pub fn from_panic(panic: &(dyn std::any::Any + Send)) -> Self {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied());
        Self::internal(text.unwrap_or("unknown fault"))
    }
}

type AnyError = dyn std::error::Error + 'static;

/// The error itself, and then each of its sources.
pub(crate) fn causes(error: &AnyError) -> impl Iterator<Item = &AnyError> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// Messages repeat locations and URIs, wherever those came from.
fn masked(message: impl fmt::Display) -> String {
    redaction::text(&message.to_string()).into_owned()
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (depth, message) in self.messages.iter().rev().enumerate() {
            let label = if depth == 0 { "" } else { "\n  cause: " };
            write!(f, "{label}{message}")?;
        }
        match &self.help {
            Some(help) => write!(f, "\n  help: {help}"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Error {}

/// Adds [`Error::context`] to results.
pub trait Context<T> {
    /// Converts the error, and says what was being done.
    fn context<M: fmt::Display>(self, message: impl FnOnce() -> M) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn context<M: fmt::Display>(self, message: impl FnOnce() -> M) -> Result<T> {
        self.map_err(|error| error.into().context(message()))
    }
}
