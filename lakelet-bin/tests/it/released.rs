//! What the first release stored opens whole, and takes writes.
//!
//! `interop/fixtures/released.py` had that release's binary write the catalog and the tables.

use crate::s3::lake_on_s3;
use crate::write::FORMATS;

#[tokio::test(flavor = "multi_thread")]
async fn its_catalog_and_tables_open_and_take_writes() {
    let (lake, _s3) = lake_on_s3().await;
    lake.copy_fixture("released/home", "home");
    lake.copy_fixture("released/bucket", "s3/like-oss");
    lake.rows("USE sales").await;
    let tables = ["delta", "iceberg", "keyed", "paimon", "parquet"];
    assert_eq!(lake.rows("SHOW TABLES").await, tables);

    for table in FORMATS {
        let rows = format!("SELECT * FROM {table} ORDER BY id");
        assert_eq!(
            lake.rows(&rows).await,
            ["1 0.50 a", "3 NULL NULL", "4 2.25 b"],
            "{table}"
        );
        lake.rows(&format!(
            "INSERT INTO {table} SELECT id + 10, price, p FROM {table} WHERE p = 'a';
             INSERT OVERWRITE {table} VALUES (5, 1, 'b')"
        ))
        .await;
        assert_eq!(
            lake.rows(&rows).await,
            ["1 0.50 a", "3 NULL NULL", "5 1.00 b", "11 0.50 a"],
            "{table}"
        );
    }
    lake.rows("INSERT INTO keyed VALUES (2, 'newest'), (3, 'new')")
        .await;
    assert_eq!(
        lake.rows("SELECT * FROM keyed ORDER BY id").await,
        ["1 later", "2 newest", "3 new"]
    );

    for table in tables {
        lake.rows(&format!("DROP TABLE {table}")).await;
    }
    assert_eq!(lake.files("s3/like-oss/warehouse"), [""; 0]);
}
