//! A SQL engine for Hive, Iceberg, Delta Lake and Paimon tables.
//!
//! Build an [`Engine`] from a [`Config`], open a [`Session`], and take each query's [`Rows`] as
//! Arrow batches or as a DataFusion `DataFrame`.
//!
//! ```no_run
//! # async fn example() -> lakelet::Result<()> {
//! let config = lakelet::Config::builder()
//!     .metastore_uri("thrift://localhost:9083", "the example")
//!     .build()?;
//! let session = lakelet::Engine::new(config)?.session()?;
//! if let Some(rows) = session.execute("SELECT count(*) FROM sales.orders").await? {
//!     println!("{:?}", rows.collect().await?);
//! }
//! # Ok(())
//! # }
//! ```
//!
//! Or add its catalogs to a DataFusion context that you have:
//!
//! ```
//! # #[tokio::main]
//! # async fn main() -> lakelet::Result<()> {
//! # let home = tempfile::tempdir()?;
//! # let config = lakelet::Config::builder().data_dir(home.path()).build()?;
//! let session = lakelet::Engine::new(config)?.session()?;
//! session.execute("CREATE TABLE t WITH (format = 'iceberg') AS SELECT 1 AS id").await?;
//!
//! let context = lakelet::datafusion::prelude::SessionContext::new();
//! session.register_catalogs(&context).await;
//! assert_eq!(context.table("local.default.t").await?.count().await?, 1);
//! # Ok(())
//! # }
//! ```
//!
//! The Cargo features `hms`, `glue`, `rest`, `local`, `hive`, `iceberg`, `delta` and `paimon` link the
//! plugins. `orc` and `avro` add file types, `hdfs` a store, and `cli` and `server` the program. All
//! are on by default. What needs one that is off is refused with an error that names it.
//! To write a plugin of your own, see the crate `lakelet-core`.

#[cfg(feature = "cli")]
pub mod cli;
#[allow(dead_code, reason = "each is used only when its feature is off")]
mod stand_ins;

/// The version of DataFusion, and through it of Arrow, whose types this crate's results have.
pub use datafusion;
pub use lakelet_core::scan::BatchStream;
pub use lakelet_core::{Error, ErrorKind, Result};
pub use lakelet_engine::config::ConfigBuilder;
pub use lakelet_engine::{Config, Engine, Rows, Session, Statements, split_statements};

/// Links a plugin's crate, which registers itself, or else registers its stand-in.
macro_rules! link {
    ($feature:literal, $plugin:ident, $stand_in:expr) => {
        #[cfg(feature = $feature)]
        use $plugin as _;
        #[cfg(not(feature = $feature))]
        lakelet_core::register!($stand_in);
    };
}

link!("hms", lakelet_metastore_hms, stand_ins::HMS);
link!("glue", lakelet_metastore_glue, stand_ins::GLUE);
link!("rest", lakelet_metastore_rest, stand_ins::REST);
link!(
    "paimon",
    lakelet_metastore_paimon,
    stand_ins::PAIMON_CATALOG
);
link!("local", lakelet_metastore_local, stand_ins::LOCAL);
link!("hive", lakelet_format_hive, stand_ins::HIVE.plugin());
link!(
    "iceberg",
    lakelet_format_iceberg,
    stand_ins::ICEBERG.plugin()
);
link!("delta", lakelet_format_delta, stand_ins::DELTA.plugin());
link!("paimon", lakelet_format_paimon, stand_ins::PAIMON.plugin());
