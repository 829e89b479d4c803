//! A location that is misspelt, or cannot be read, does not pass for an empty table.

use super::double::Fault;
use super::{lake_on_s3, numbers_at};

fn register(location: &str) -> String {
    format!("CREATE EXTERNAL TABLE t (n INT) STORED AS TEXTFILE LOCATION '{location}'")
}

/// A listing with one key, or with the marker of a folder.
macro_rules! listing_of {
    ($key:literal) => {
        Fault::Page(concat!(
            "<ListBucketResult><Contents><Key>",
            $key,
            "</Key><Size>0</Size><LastModified>2026-01-01T00:00:00Z</LastModified>",
            "</Contents></ListBucketResult>"
        ))
    };
}

#[tokio::test]
async fn a_prefix_with_nothing_under_it_is_not_registered() {
    let (lake, _s3) = lake_on_s3().await;
    lake.write("s3/lake/events/f", "7\n");
    lake.rows("CREATE EXTERNAL TABLE p (n INT) PARTITIONED BY (d INT) STORED AS TEXTFILE LOCATION 's3://lake/events'")
        .await;
    for statement in [
        &register("s3://lake/evnets"),
        &register("s3://lake/event"),
        "CREATE EXTERNAL TABLE t (n INT) WITH (format = 'csv', location = 's3a://lake/evnets')",
        "ALTER TABLE p ADD PARTITION (d = 1) LOCATION 's3://lake/evnets'",
    ] {
        let error = lake.error(statement).await;
        assert!(
            error.contains("there is no file and no folder at s3"),
            "{error}"
        );
    }
    lake.rows("ALTER TABLE p ADD PARTITION (d = 1) LOCATION 's3://lake/events' PARTITION (d = 2)")
        .await;
    assert_eq!(lake.rows("SELECT * FROM p").await, ["7 1"]);
}

#[tokio::test]
async fn a_location_may_be_one_file_a_marked_folder_or_that_of_a_new_table() {
    let (lake, s3) = lake_on_s3().await;
    lake.write("s3/lake/one.txt", "7\n");
    lake.write("s3/lake/emr_$folder$", "");
    numbers_at(&lake, "file", "s3://lake/one.txt").await;
    numbers_at(&lake, "emr", "s3://lake/emr").await;
    s3.fail(|request, _| request.is_listing().then_some(listing_of!("marked/")));
    numbers_at(&lake, "marked", "s3://lake/marked").await;
    s3.fail(|_, _| None);
    lake.rows("CREATE TABLE new (n INT) STORED AS TEXTFILE LOCATION 's3://lake/new'")
        .await;
    let all = ["file", "emr", "marked", "new"].map(|table| format!("SELECT * FROM {table}"));
    assert_eq!(lake.rows(&all.join(" UNION ALL ")).await, ["7"]);
}

#[tokio::test]
async fn keys_with_an_empty_part_are_refused_by_name() {
    let (lake, s3) = lake_on_s3().await;
    lake.write("s3/lake/raw/t/f", "7\n");
    // As Hadoop would have written it.
    lake.rows(&register("s3://lake/raw//t")).await;
    let mut record = lake
        .metastore()
        .get_table("default", "t")
        .await
        .unwrap()
        .unwrap();
    record.name = "theirs".into();
    record.storage.location = Some("s3://lake/raw//t".into());
    lake.store(&record).await;
    assert_eq!(lake.rows("DROP TABLE t; SELECT * FROM theirs").await, ["7"]);

    // As Athena would have.
    s3.fail(|request, _| {
        let prefix = request.query.get("prefix")?;
        prefix.contains("//").then_some(listing_of!("raw//t/f"))
    });
    for statement in [
        &register("s3://lake/raw//t"),
        "CREATE EXTERNAL TABLE t WITH (format = 'delta', location = 's3://lake/raw//t')",
        "SELECT * FROM theirs",
        "INSERT OVERWRITE theirs VALUES (1)",
    ] {
        let error = lake.error(statement).await;
        assert!(error.contains("the keys under s3://lake/raw//t"), "{error}");
    }
}
