//! Tables in an object store: secrets, faults, and how many requests a query makes.

mod commits;
pub mod double;
mod faults;
mod locations;
mod requests;
mod secrets;
mod versions;

use self::double::S3;
use crate::lake::Lake;

/// A table of each format and of each way to delete rows, by fixture, with how to register it.
const TABLES: [(&str, &str); 7] = [
    (
        "hive/text_delimited",
        "(line STRING) STORED AS TEXTFILE LOCATION '{}'",
    ),
    (
        "delta/deletion_vectors",
        "WITH (format = 'delta', location = '{}')",
    ),
    (
        "delta/v2_checkpoint",
        "WITH (format = 'delta', location = '{}')",
    ),
    ("paimon/keys", "WITH (format = 'paimon', location = '{}')"),
    (
        "paimon/deletion_vectors",
        "WITH (format = 'paimon', location = '{}')",
    ),
    ("iceberg/deletion_vectors", ICEBERG),
    ("iceberg/trino_orc", ICEBERG),
];
const ICEBERG: &str = "WITH (format = 'iceberg', allow_moved_paths = true, location = '{}',
                       metadata_location = '{}/metadata/latest.metadata.json')";

/// A store whose buckets are the folders under `s3/` in the scratch folder, and a secret `main` for it.
pub async fn lake_on_s3() -> (Lake, S3) {
    let lake = Lake::new();
    lake.write("s3/lake/_", "");
    let s3 = S3::serve(lake.path("s3"));
    lake.rows(&secret("main", &s3, "")).await;
    (lake, s3)
}

/// The key id is the secret's name.
pub fn secret(name: &str, s3: &S3, more: &str) -> String {
    format!(
        "CREATE OR REPLACE SECRET {name} (TYPE s3, KEY_ID '{name}-id', SECRET 'hush-key',
         SESSION_TOKEN 'hush-token', ENDPOINT '127.0.0.1:{}'{more})",
        s3.port
    )
}

/// Registers a table of numbers, one to a line.
pub async fn numbers_at(lake: &Lake, name: &str, location: &str) {
    lake.rows(&format!(
        "CREATE EXTERNAL TABLE {name} (n INT) STORED AS TEXTFILE LOCATION '{location}'"
    ))
    .await;
}
