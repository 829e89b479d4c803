//! Builds what the TPC-H benchmark times, then hands over to `interop/bench`.

use std::num::NonZeroU32;
use std::path::{PathBuf, absolute};

use anyhow::{Result, ensure};

use crate::command::Run;
use crate::peers::{Peer, Peers};
use crate::workspace;

#[derive(clap::Args)]
pub struct Bench {
    /// The TPC-H scale factor: about that many gigabytes, before compression
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// How many turns each engine gets
    #[arg(long, default_value = "3")]
    rounds: NonZeroU32,
    /// Time this lakelet binary instead of a release build
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    /// Time this build of the `plain_scan` example instead of a release build
    #[arg(long, value_name = "PATH")]
    plain_scan: Option<PathBuf>,
}

impl Bench {
    pub fn run(self) -> Result<()> {
        ensure!(self.scale > 0.0, "--scale must be above 0");
        let peers = Peers::install(&[Peer::Python])?;
        let (binary, plain_scan) = self.executables()?;
        peers
            .python("bench")
            .args(["--scale", &self.scale.to_string()])
            .args(["--rounds", &self.rounds.to_string()])
            .arg("--cache")
            .arg(workspace::cache()?.join("bench"))
            .arg("--binary")
            .arg(absolute(binary)?)
            .arg("--plain-scan")
            .arg(absolute(plain_scan)?)
            .hand_over()
    }

    fn executables(&self) -> Result<(PathBuf, PathBuf)> {
        if let (Some(binary), Some(plain_scan)) = (&self.binary, &self.plain_scan) {
            return Ok((binary.clone(), plain_scan.clone()));
        }
        // One build, so that both get the same dependencies with the same features.
        let built = workspace::build(&["--release", "--bins", "--examples"])?;
        let choose = |given: &Option<PathBuf>, name| match given {
            Some(path) => Ok(path.clone()),
            None => built.executable(name),
        };
        Ok((
            choose(&self.binary, "lakelet")?,
            choose(&self.plain_scan, "plain_scan")?,
        ))
    }
}
