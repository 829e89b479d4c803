//! Runs a query on the catalogs of the user's configuration, and streams its rows.
//!
//! ```sh
//! cargo run -- demo
//! cargo run --example query -- 'SELECT * FROM demo.orders'
//! ```

use futures::TryStreamExt;
use lakelet::datafusion::arrow::util::pretty::print_batches;
use lakelet::{ConfigBuilder, Engine, Result};

#[tokio::main]
async fn main() -> Result<()> {
    let sql = std::env::args().nth(1).unwrap_or("SHOW CATALOGS".into());
    let config = ConfigBuilder::standard(None).build()?;
    let session = Engine::new(config)?.session()?;

    if let Some(rows) = session.execute(&sql).await? {
        let mut batches = rows.stream().await?;
        while let Some(batch) = batches.try_next().await? {
            print_batches(&[batch])?;
        }
    }
    for notice in session.take_notices() {
        eprintln!("{notice}");
    }
    Ok(())
}
