//! CREATE TABLE beside a rival, and after one that was killed.

use std::process::Child;
use std::sync::mpsc;
use std::time::Duration;

use futures::future::join_all;

use super::FORMATS;
use crate::cli::User;
use crate::lake::{Lake, files_under};
use crate::s3::double::{LIKE_OSS, S3};
use crate::s3::lake_on_s3;

/// A CREATE TABLE AS that has written files, and is held up in its query for as long as this lives.
struct Stalled {
    process: Child,
    secret: String,
    _gate: mpsc::Sender<()>,
}

impl Stalled {
    fn start(user: &User, options: &str) -> Self {
        std::fs::create_dir_all(user.path(&format!("s3/{LIKE_OSS}/slow"))).unwrap();
        user.write(&format!("s3/{LIKE_OSS}/slow/file"), "9\n");
        let [source, target] = [(); 2].map(|()| S3::serve(user.path("s3")));
        let secret = |name: &str, s3: &S3, scope: &str| {
            format!(
                "CREATE SECRET {name} (TYPE s3, KEY_ID 'id', SECRET 'key',
                 ENDPOINT '127.0.0.1:{}', SCOPE 's3://{LIKE_OSS}/{scope}');",
                s3.port
            )
        };
        let secret = secret("source", &source, "slow") + &secret("target", &target, "t");
        let (arrive, arrival) = mpsc::channel();
        let (gate, opening) = mpsc::channel();
        source.fail(move |request, _| {
            if request.path.ends_with("slow/file") {
                let _ = arrive.send(());
                let _ = opening.recv();
            }
            None
        });
        let script = format!(
            "{secret}
             CREATE EXTERNAL TABLE slow (n BIGINT) STORED AS TEXTFILE LOCATION 's3://{LIKE_OSS}/slow';
             CREATE TABLE t WITH ({options}) AS SELECT n FROM slow"
        );
        let process = user.spawn(&["-c", &script]);
        arrival.recv_timeout(Duration::from_secs(120)).unwrap();
        Self {
            process,
            secret,
            _gate: gate,
        }
    }

    /// Returns the statements that give access to the store.
    fn kill(mut self) -> String {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
        self.secret
    }
}

fn rerun(options: &str) -> String {
    format!("CREATE TABLE t WITH ({options}) AS SELECT 1 AS n; SELECT * FROM t")
}

fn assert_no_markers(files: &[impl std::fmt::Debug]) {
    assert!(
        !format!("{files:?}").contains(".lakelet-claim"),
        "{files:?}"
    );
}

#[test]
fn a_create_that_was_killed_can_be_run_again() {
    for format in FORMATS {
        for location in ["", ", location = 'elsewhere'"] {
            let user = User::new();
            let options = format!("format = '{format}'{location}");
            Stalled::start(&user, &options).kill();
            assert_eq!(user.print("csv", &rerun(&options)), "n\n1\n", "{options}");
            assert_no_markers(&files_under(&user.path("")));
        }
    }
}

#[test]
fn in_an_object_store_too_once_its_claim_has_lapsed() {
    let user = User::new();
    let options = format!("format = 'delta', location = 's3://{LIKE_OSS}/t'");
    let secret = Stalled::start(&user, &options).kill();
    assert_eq!(user.print("csv", &(secret + &rerun(&options))), "n\n1\n");
    assert_no_markers(&files_under(&user.path("s3")));
}

#[test]
fn leftovers_stay_once_someone_has_put_their_folder_to_use() {
    let user = User::new();
    let options = "format = 'delta', location = 't'";
    Stalled::start(&user, options).kill();
    user.write("t/notes.txt", "mine");
    user.run(&["-c", &rerun(options)])
        .failed(1, &["already holds files"]);
    assert!(user.path("t/notes.txt").exists());
    assert_eq!(files_under(&user.path("t/_delta_log")).len(), 1);
}

#[tokio::test]
async fn the_files_of_a_create_that_may_have_stored_its_record_stay() {
    let lake = Lake::new();
    lake.write("t/data", "rows");
    lake.write("t/.lakelet-claim-1.held", "");
    lake.write("t/.lakelet-claim-1.files-0", r#"["data"]"#);
    lake.write("t/.lakelet-claim-1.sealed", "");
    let create = "CREATE TABLE t WITH (location = '${SCRATCH}/t') AS SELECT 1 AS n";
    assert!(lake.error(create).await.contains("already holds files"));
    assert!(lake.path("t/data").exists());

    std::fs::remove_file(lake.path("t/.lakelet-claim-1.sealed")).unwrap();
    lake.rows(create).await;
    assert!(!lake.path("t/data").exists());
}

#[tokio::test(flavor = "multi_thread")]
async fn of_racing_creates_if_not_exists_all_succeed_and_one_makes_the_table() {
    let (lake, _s3) = lake_on_s3().await;
    lake.write(&format!("s3/{LIKE_OSS}/_"), "");
    let places = [
        String::new(),
        ", location = '${SCRATCH}/outside/{}'".to_owned(),
        format!(", location = 's3://{LIKE_OSS}/{{}}'"),
    ];
    for format in FORMATS {
        for (number, place) in places.iter().enumerate() {
            for (kind, columns, query, expected) in [
                ("empty", "(n INT)", "", "0"),
                ("filled", "", "AS SELECT 1 AS n", "1"),
            ] {
                let table = format!("{format}_{kind}_{number}");
                let place = place.replace("{}", &table);
                let script = format!(
                    "CREATE TABLE IF NOT EXISTS {table} {columns} WITH (format = '{format}'{place}) {query}"
                );
                join_all((0..4).map(|_| lake.rows(&script))).await;
                let count = lake.rows(&format!("SELECT count(*) FROM {table}")).await;
                assert_eq!(count, [expected], "{script}");
            }
        }
    }
    assert_no_markers(&lake.files(""));
}

#[tokio::test]
async fn a_table_is_whole_though_its_creation_was_killed_among_its_partitions() {
    let lake = Lake::new();
    let store = lake.metastore();
    lake.rows("CREATE TABLE t PARTITIONED BY (p) AS SELECT value AS n, value AS p FROM range(3)")
        .await;
    let mut record = store.get_table("default", "t").await.unwrap().unwrap();
    assert!(!record.awaits_partitions());
    record
        .parameters
        .insert("lakelet.awaits_partitions".into(), "true".into());
    store.drop_table("default", "t").await.unwrap();
    lake.store(&record).await;

    assert_eq!(
        lake.rows("SELECT n FROM t WHERE p > 0 ORDER BY n").await,
        ["1", "2"]
    );
    assert_eq!(lake.rows("SHOW PARTITIONS t").await.len(), 3);
    lake.rows("INSERT INTO t VALUES (3, 3)").await;
    let record = store.get_table("default", "t").await.unwrap().unwrap();
    assert!(!record.awaits_partitions());
    assert_eq!(store.list_partitions(&record).await.unwrap().len(), 4);
}
