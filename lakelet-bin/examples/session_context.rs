//! Adds Lakelet's catalogs to a DataFusion context, and joins a lake table with one of the context's.
//!
//! ```sh
//! cargo run -- demo
//! cargo run --example session_context
//! ```

use lakelet::datafusion::prelude::SessionContext;
use lakelet::{ConfigBuilder, Engine, Result};

#[tokio::main]
async fn main() -> Result<()> {
    let context = SessionContext::new();
    context
        .sql("CREATE TABLE wanted (id INT) AS VALUES (1), (3)")
        .await?;

    let session = Engine::new(ConfigBuilder::standard(None).build()?)?.session()?;
    session.register_catalogs(&context).await;

    let sql = "SELECT c.* FROM local.demo.customers c JOIN wanted w ON c.id = w.id";
    Ok(context.sql(sql).await?.show().await?)
}
