//! Lakelet's catalogs in a DataFusion context of the program's own.

use datafusion::error::Result;
use datafusion::prelude::{SessionConfig, SessionContext};

use crate::lake::{Lake, cells};
use crate::views::view_record;
use crate::write::FORMATS;

async fn rows(context: &SessionContext, sql: &str) -> Result<Vec<String>> {
    let batches = context.sql(sql).await?.collect().await?;
    Ok(batches
        .iter()
        .flat_map(cells)
        .map(|row| row.join(" "))
        .collect())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_context_reads_each_table_as_it_is_now() -> Result<()> {
    let (lake, context) = (Lake::new(), SessionContext::new());
    rows(&context, "CREATE TABLE wanted (id INT) AS VALUES (1), (3)").await?;
    lake.session.register_catalogs(&context).await;
    for format in FORMATS {
        lake.rows(&format!(
            "CREATE SCHEMA {format};
             CREATE TABLE {format}.t (id INT, Name STRING) WITH (format = '{format}') AS VALUES (1, 'a'), (2, 'b')"
        ))
        .await;
        let join = format!("SELECT name FROM local.{format}.t JOIN wanted USING (id) ORDER BY 1");
        assert_eq!(rows(&context, &join).await?, ["a"]);
        lake.rows(&format!("INSERT INTO {format}.t VALUES (3, 'c')"))
            .await;
        assert_eq!(rows(&context, &join).await?, ["a", "c"]);

        let insert = format!("INSERT INTO local.{format}.t VALUES (4, 'd')");
        assert!(rows(&context, &insert).await.is_err());
    }
    let missing = rows(&context, "SELECT * FROM local.default.t")
        .await
        .unwrap_err();
    assert!(missing.to_string().contains("not found"), "{missing}");
    Ok(())
}

#[tokio::test]
async fn a_view_keeps_its_meaning_and_is_listed() -> Result<()> {
    let lake = Lake::new();
    lake.rows("CREATE TABLE t (n INT) AS VALUES (1), (3)").await;
    let view = "spark v (half double)\nSELECT n / 2 AS half FROM t WHERE n < 3";
    lake.store(&view_record(view)).await;
    let context =
        SessionContext::new_with_config(SessionConfig::new().with_information_schema(true));
    lake.session.register_catalogs(&context).await;

    assert_eq!(
        rows(&context, "SELECT half FROM local.default.v").await?,
        ["0.5"]
    );
    let listing = "SELECT table_name FROM information_schema.tables WHERE table_schema = 'default' ORDER BY 1";
    assert_eq!(rows(&context, listing).await?, ["t", "v"]);
    Ok(())
}
