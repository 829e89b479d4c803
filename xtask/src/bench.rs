//! Builds what a benchmark times, then hands over to `interop/bench`.

use std::ffi::OsString;
use std::path::{PathBuf, absolute};

use anyhow::Result;

use crate::command::Run;
use crate::peers::{Peer, Peers};
use crate::{dist, workspace};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Subject {
    /// TPC-H on each format, on disk and on a distant store, beside DuckDB
    Tpch,
    /// TPC-DS, likewise
    Tpcds,
    /// Everyday queries over click events, beside DuckDB, Polars, chDB and Sail
    Events,
    /// TPC-H on Iceberg and Delta with 5% of the line items deleted, and with none
    Deletes,
    /// A whole process: SELECT 1, and one partition of 100,000
    Start,
    /// TPC-DS in the dialects of Spark and Trino, beside Lakelet's own
    Dialects,
    /// Scans of a delimited text table and of a CSV file, beside DuckDB's CSV reader
    Text,
    /// A scan of 1,000 small files on MinIO, with 30 ms added to each request
    Latency,
    /// CREATE TABLE AS in each format, beside DuckDB's COPY, then into 1,000 partitions
    Write,
    /// DELETE and MERGE on TPC-H's line items, beside delta-rs and Sail
    Changes,
    /// OPTIMIZE beside delta-rs, and how VACUUM and commits grow with a table
    Upkeep,
    /// Queries that hold much, under a small memory limit
    Memory,
    /// How planning grows with the length of the SQL
    Growth,
    /// 32 clients on one server for half an hour
    Load,
    /// The wheel: starting and fetching beside DuckDB, and an upsert beside PyIceberg
    Wheel,
}

#[derive(clap::Args)]
pub struct Bench {
    #[arg(default_value = "tpch")]
    subject: Subject,
    /// Time this lakelet binary, or this wheel, instead of a release build
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    /// The benchmark's own options, which `-- --help` lists
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    options: Vec<OsString>,
}

impl Bench {
    pub fn run(self) -> Result<()> {
        use Peer::*;
        let binary = match self.binary {
            Some(path) => absolute(path)?,
            None if matches!(self.subject, Subject::Wheel) => dist::wheel()?,
            None => workspace::build(&["--release"])?.executable("lakelet")?,
        };
        let (module, suite, peers): (_, _, &[_]) = match self.subject {
            Subject::Tpch => ("queries", Some("tpch"), &[Python, Duckdb2, Minio, Trino]),
            Subject::Tpcds => ("queries", Some("tpcds"), &[Python, Duckdb2, Minio, Trino]),
            Subject::Events => ("events", None, &[Python, Duckdb2, Chdb, Sail]),
            Subject::Deletes => ("deletes", None, &[Python, Sail, Trino]),
            Subject::Start => ("start", None, &[Python]),
            Subject::Dialects => ("in_dialects", None, &[Python]),
            Subject::Text => ("text", None, &[Python]),
            Subject::Latency => ("latency", None, &[Python, Minio]),
            Subject::Write => ("write", None, &[Python]),
            Subject::Changes => ("changes", None, &[Python, Sail]),
            Subject::Upkeep => ("upkeep", None, &[Python]),
            Subject::Memory => ("memory", None, &[Python]),
            Subject::Growth => ("growth", None, &[Python]),
            Subject::Load => ("load", None, &[Python, Duckdb2]),
            Subject::Wheel => ("in_python", None, &[Python]),
        };
        Peers::install(peers)?
            .python(&format!("bench.{module}"))
            .args(suite.map(|suite| format!("--suite={suite}")))
            .arg("--cache")
            .arg(workspace::cache()?.join("bench"))
            .arg("--binary")
            .arg(binary)
            .args(self.options)
            .hand_over()
    }
}
