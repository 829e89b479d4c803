//! Raises the classes of `lakelet.errors`.

use lakelet_core::{Error, Result};
use pyo3::prelude::*;

fn class<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    py.import("lakelet.errors")?.getattr(name)
}

fn exception(name: &str, message: String) -> PyErr {
    Python::attach(|py| {
        let made = class(py, name).and_then(|class| class.call1((message,)));
        made.map_or_else(|failure| failure, PyErr::from_value)
    })
}

/// For a connection that cannot be used.
pub(crate) fn misuse(message: &str) -> PyErr {
    exception("InterfaceError", message.to_owned())
}

/// Each kind has the class of its name.
pub(crate) fn raised(error: &Error) -> PyErr {
    exception(&format!("{:?}Error", error.kind()), error.to_string())
}

pub(crate) trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T, E: Into<Error>> OrRaise<T> for Result<T, E> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| raised(&error.into()))
    }
}

pub(crate) fn warn(py: Python<'_>, notices: Vec<String>) -> PyResult<()> {
    for notice in notices {
        class(py, "warn")?.call1((notice,))?;
    }
    Ok(())
}
