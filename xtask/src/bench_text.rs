//! Builds what the benchmark of text tables times, then hands over to `interop/bench/text.py`.

use std::num::NonZeroU32;
use std::path::{PathBuf, absolute};

use anyhow::{Result, ensure};

use crate::command::Run;
use crate::peers::{Peer, Peers};
use crate::workspace;

#[derive(clap::Args)]
pub struct BenchText {
    /// The TPC-H scale factor of `lineitem`; the default makes about 1 GB
    #[arg(long, default_value_t = 1.35)]
    scale: f64,
    /// How many turns each engine gets
    #[arg(long, default_value = "3")]
    rounds: NonZeroU32,
    /// Time this lakelet binary instead of a release build
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
}

impl BenchText {
    pub fn run(self) -> Result<()> {
        ensure!(self.scale > 0.0, "--scale must be above 0");
        let peers = Peers::install(&[Peer::Python])?;
        let binary = match self.binary {
            Some(path) => absolute(path)?,
            None => workspace::build(&["--release"])?.executable("lakelet")?,
        };
        peers
            .python("bench.text")
            .args(["--scale", &self.scale.to_string()])
            .args(["--rounds", &self.rounds.to_string()])
            .arg("--cache")
            .arg(workspace::cache()?.join("bench"))
            .arg("--binary")
            .arg(binary)
            .hand_over()
    }
}
