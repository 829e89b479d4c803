//! Builds what a benchmark times, then hands over to `interop/bench`.

use std::num::NonZeroU32;
use std::path::{PathBuf, absolute};

use anyhow::{Result, ensure};

use crate::command::Run;
use crate::peers::{Peer, Peers};
use crate::workspace;

/// Without the plugins that no benchmark uses. One build makes both executables, so that they get
/// the same dependencies with the same features.
const BUILD: [&str; 5] = [
    "--release",
    "--no-default-features",
    "--features=cli,local,hive,iceberg,delta,paimon",
    "--bins",
    "--examples",
];

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Subject {
    /// TPC-H on Hive Parquet tables, beside DuckDB and DataFusion's plain scan
    Tpch,
    /// Scans of a delimited text table, beside DuckDB's CSV reader
    Text,
    /// A scan of 1,000 small files on MinIO, with 30 ms added to each request
    Latency,
    /// CREATE TABLE AS in each format, beside DuckDB's COPY, then into 1,000 partitions
    Write,
}

#[derive(clap::Args)]
pub struct Bench {
    #[arg(default_value = "tpch")]
    subject: Subject,
    /// The TPC-H scale factor [default: 1; for text 1.35, which makes about 1 GB]
    #[arg(long)]
    scale: Option<f64>,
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
        ensure!(
            self.scale.is_none_or(|scale| scale > 0.0),
            "--scale must be above 0"
        );
        let binary = executable(self.binary, "lakelet")?;
        let (module, usual_scale) = match self.subject {
            Subject::Tpch => ("bench", 1.0),
            Subject::Text => ("bench.text", 1.35),
            Subject::Write => ("bench.write", 1.0),
            Subject::Latency => {
                ensure!(self.scale.is_none(), "this benchmark has no --scale");
                let peers = Peers::install(&[Peer::Python, Peer::Minio])?;
                return peers.python("bench.latency").arg(binary).hand_over();
            }
        };
        let mut python = Peers::install(&[Peer::Python])?.python(module);
        if self.subject == Subject::Tpch {
            let plain_scan = executable(self.plain_scan, "plain_scan")?;
            python.arg("--plain-scan").arg(plain_scan);
        }
        python
            .args(["--scale", &self.scale.unwrap_or(usual_scale).to_string()])
            .args(["--rounds", &self.rounds.to_string()])
            .arg("--cache")
            .arg(workspace::cache()?.join("bench"))
            .arg("--binary")
            .arg(binary)
            .hand_over()
    }
}

fn executable(given: Option<PathBuf>, name: &str) -> Result<PathBuf> {
    match given {
        Some(path) => Ok(absolute(path)?),
        None => workspace::build(&BUILD)?.executable(name),
    }
}
