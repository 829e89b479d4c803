//! `lakelet._native`: a session, and its rows, for the classes in `python/lakelet`.
//!
//! | Module | Does |
//! |---|---|
//! | [`session`], [`rows`] | The classes |
//! | [`tasks`], [`batches`] | Run statements on the engine's threads, while Python's wait without the GIL |
//! | [`process`] | Keeps them safe from `fork`, and from the interpreter's exit |
//! | [`capsules`] | Passes batches in and out by the Arrow C stream interface |
//! | [`parameters`], [`objects`] | Turn Python's values into Arrow's, and back |
//! | [`errors`] | Raises and warns |

mod batches;
mod capsules;
mod errors;
mod objects;
mod parameters;
mod process;
mod rows;
mod session;
mod tasks;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
mod _native {
    use std::ffi::OsString;
    use std::io::Write;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::process::finish;
    #[pymodule_export]
    use crate::rows::{Collected, Reader, Rows};
    #[pymodule_export]
    use crate::session::Session;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Runs the command line, and gives the status to exit with.
    #[pyfunction]
    fn main(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        let status = py.detach(|| lakelet::cli::main_with(arguments));
        // Only a Rust program does this as it exits.
        let _ = std::io::stdout().flush();
        status
    }
}
