//! Runs other programs.

use std::ffi::OsStr;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// A command without the variables by which `cargo run` describes this crate.
///
/// Some build scripts watch them, so a nested cargo that saw them would rebuild most dependencies.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(name);
        }
    }
    command
}

/// Ways to run a command, in each of which a failure is an error.
pub trait Run {
    /// Waits for the command to end.
    fn run(&mut self) -> Result<()>;

    /// Waits for the command to end, and returns its standard output.
    fn read(&mut self) -> Result<String>;

    /// Becomes the command, so that signals reach it and it can stop what it started.
    fn hand_over(&mut self) -> Result<()>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        self.stdout(Stdio::inherit()).read().map(drop)
    }

    fn read(&mut self) -> Result<String> {
        let output = self
            .stderr(Stdio::inherit())
            .output()
            .with_context(|| cannot_start(self))?;
        ensure!(
            output.status.success(),
            "`{}` failed ({})",
            words(self),
            output.status
        );
        Ok(String::from_utf8(output.stdout)?)
    }

    #[cfg(unix)]
    fn hand_over(&mut self) -> Result<()> {
        let error = std::os::unix::process::CommandExt::exec(self);
        Err(error).with_context(|| cannot_start(self))
    }

    #[cfg(not(unix))]
    fn hand_over(&mut self) -> Result<()> {
        self.run()
    }
}

fn cannot_start(command: &Command) -> String {
    let program = command.get_program().display();
    format!("cannot start `{program}`; is it installed?")
}

fn words(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let words: Vec<_> = words.map(OsStr::to_string_lossy).collect();
    words.join(" ")
}
