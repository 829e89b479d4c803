//! Chores of the Lakelet repository, run as `cargo xtask <task>`.
//!
//! This crate installs the peers and builds the binaries. Starting services and comparing answers
//! is Python's work, in `interop/`. Keep the dependencies light, so that a task starts at once.

mod bench;
mod command;
mod dist;
mod features;
mod layers;
mod new_format;
mod peers;
mod sizes;
mod workspace;

use std::ffi::OsString;
use std::path::absolute;

use anyhow::Result;
use clap::Parser;

use crate::bench::Bench;
use crate::command::Run;
use crate::peers::{Peer, Peers};

/// Chores of the Lakelet repository.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Run the tests that need real services and other engines
    Interop {
        /// Arguments for pytest, which runs in interop/
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        pytest_args: Vec<OsString>,
    },
    /// Install what those tests need, ahead of their first run
    Install,
    /// Keep a Hive Metastore running until Ctrl-C
    Services {
        /// Run Trino on it too
        #[arg(long)]
        trino: bool,
    },
    /// Have real writers make a format's checked-in tables again
    Fixtures {
        /// The name of a script in interop/fixtures/, such as `hive`
        format: String,
        /// Arguments for the script
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        script_args: Vec<OsString>,
    },
    /// Run a benchmark, and check its answers
    Bench(Bench),
    /// Make a crate for a new table format, and link it into the program
    NewFormat {
        /// As in `WITH (format = 'NAME')`
        name: String,
    },
    /// Check that each Cargo feature compiles alone, and brings no other's dependencies
    Features {
        /// Also leave out what other features turn on in shared crates. It takes ten times as long.
        #[arg(long)]
        apart: bool,
    },
    /// Check that crates and modules depend on each other in one direction
    Layers,
    /// Make an archive of a stripped release build, and Python's wheel, in target/dist
    Dist,
    /// Link a binary for each Cargo feature, and print what the feature adds
    Sizes {
        /// Cargo's profile. With `dev` it takes minutes instead of hours.
        #[arg(long, default_value = "release")]
        profile: String,
    },
    /// Check the Python code with ruff and mypy
    LintPython {
        /// Format the code, and apply ruff's safe fixes
        #[arg(long)]
        fix: bool,
    },
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Interop { pytest_args } => interop(&pytest_args),
        Task::Install => Peers::install(Peer::ALL).map(drop),
        Task::Services { trino } => services(trino),
        Task::Fixtures {
            format,
            script_args,
        } => Peers::install(Peer::ALL)?
            .python(&format!("fixtures.{format}"))
            .args(script_args)
            .hand_over(),
        Task::Bench(bench) => bench.run(),
        Task::NewFormat { name } => new_format(&name),
        Task::Features { apart } => features::check(apart),
        Task::Layers => layers::check(),
        Task::Dist => dist::make(),
        Task::Sizes { profile } => sizes::print(&profile),
        Task::LintPython { fix } => lint_python(fix),
    }
}

fn new_format(name: &str) -> Result<()> {
    new_format::create(&workspace::root(), name)?;
    workspace::cargo("fmt").arg("--all").run()?;
    println!("Made lakelet-format-{name}. docs/plugins.md walks through it. To test it:");
    println!("  cargo test -p lakelet -p lakelet-format-{name} --lib");
    Ok(())
}

fn interop(pytest_args: &[OsString]) -> Result<()> {
    let peers = Peers::install(Peer::ALL)?;
    let binary = match std::env::var_os("LAKELET_BINARY") {
        Some(path) => absolute(path)?,
        None => workspace::build(&[])?.executable("lakelet")?,
    };
    peers
        .python("pytest")
        .args(pytest_args)
        .env("LAKELET_BINARY", binary)
        .hand_over()
}

fn services(trino: bool) -> Result<()> {
    let needed: &[Peer] = if trino {
        &[Peer::Python, Peer::Trino]
    } else {
        &[Peer::Python]
    };
    Peers::install(needed)?
        .python("peers")
        .args(trino.then_some("--trino"))
        .hand_over()
}

fn lint_python(fix: bool) -> Result<()> {
    let peers = Peers::install(&[Peer::Python])?;
    let ruff = |task, flag: Option<&str>| {
        let folders = [".", "../lakelet-python"];
        peers
            .python("ruff")
            .arg(task)
            .args(flag)
            .args(folders)
            .run()
    };
    ruff("format", (!fix).then_some("--check"))?;
    ruff("check", fix.then_some("--fix"))?;
    peers.python("mypy").run()?;
    peers.python("mypy").current_dir(workspace::root()).run()
}
