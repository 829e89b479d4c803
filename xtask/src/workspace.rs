//! Finds the repository's folders, and builds its executables.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::command::{Run, command};

/// The root of the repository.
pub fn root() -> PathBuf {
    // Asked at run time first, since clones that share a target folder may share this executable.
    let xtask = std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or(env!("CARGO_MANIFEST_DIR").into());
    Path::new(&xtask).join("..")
}

/// Lakelet's folder in the user's cache.
pub fn cache() -> Result<PathBuf> {
    let home = std::env::home_dir().context("cannot find the home folder")?;
    Ok(home.join(".cache/lakelet"))
}

/// A cargo command in the root of the repository.
pub fn cargo(task: &str) -> Command {
    let mut cargo = command("cargo");
    cargo.current_dir(root()).arg(task);
    cargo
}

/// The features of the `lakelet` package.
pub fn features() -> Result<Vec<String>> {
    let metadata = cargo("metadata")
        .args(["--no-deps", "--format-version=1"])
        .read()?;
    let metadata: serde_json::Value = serde_json::from_str(&metadata)?;
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    let features = packages.find(|package| package["name"] == "lakelet");
    let features = features.and_then(|package| package["features"].as_object());
    let names = features
        .context("cargo names no features of `lakelet`")?
        .keys();
    Ok(names.filter(|name| *name != "default").cloned().collect())
}

/// Runs `cargo build` on the `lakelet` package, unless the flags name others.
pub fn build(flags: &[&str]) -> Result<Built> {
    let messages = cargo("build")
        .arg("--message-format=json-render-diagnostics")
        .args(flags)
        .read()?;

    #[derive(Deserialize)]
    struct Message {
        executable: Option<PathBuf>,
    }
    let mut executables = Vec::new();
    for line in messages.lines() {
        executables.extend(serde_json::from_str::<Message>(line)?.executable);
    }
    Ok(Built { executables })
}

/// What a build made.
pub struct Built {
    executables: Vec<PathBuf>,
}

impl Built {
    /// The path of a binary or an example.
    pub fn executable(&self, name: &str) -> Result<PathBuf> {
        self.executables
            .iter()
            .find(|path| path.file_stem().is_some_and(|stem| stem == name))
            .cloned()
            .with_context(|| format!("cargo built no executable named `{name}`"))
    }
}
