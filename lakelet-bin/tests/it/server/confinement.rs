//! What a client may reach. The folder `private` is the operator's alone.

use std::os::unix::fs::symlink;

use tonic::Code;

use super::{Client, Process, WORKER_TOKEN};
use crate::lake::Lake;
use crate::s3::lake_on_s3;
use crate::write::FORMATS;

const SETTINGS: &str = "allowed_paths = ['${SCRATCH}/open']";

struct Scene {
    lake: Lake,
    client: Client,
    _server: Process,
}

impl Scene {
    async fn new() -> Self {
        Self::with_workers("", &[]).await
    }

    async fn with_workers(settings: &str, workers: &[Process]) -> Self {
        let lake = Lake::new();
        lake.write("private/rows.txt", "hush\n");
        lake.write("open/t/rows.txt", "hello\n");
        let server = Process::server(&lake, &format!("{SETTINGS}\n{settings}"), workers);
        Self {
            client: server.client().await,
            lake,
            _server: server,
        }
    }

    async fn rows(&self, sql: &str) -> Vec<String> {
        self.client.rows(&self.lake.with_folders(sql)).await
    }

    async fn denied(&self, sql: &str) {
        let (sql, before) = (self.lake.with_folders(sql), self.lake.files("private"));
        self.client
            .fails(&sql, Code::PermissionDenied, "operator")
            .await;
        assert_eq!(self.lake.files("private"), before, "{sql}");
    }

    fn link(&self, link: &str, target: &str) {
        symlink(self.lake.path(target), self.lake.path(link)).unwrap();
    }
}

fn text_table(name: &str, folder: &str) -> String {
    format!(
        "CREATE EXTERNAL TABLE {name} (s STRING) STORED AS TEXTFILE LOCATION '${{SCRATCH}}/{folder}'"
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn the_operators_statements_are_refused() {
    let scene = Scene::new().await;
    for sql in [
        "ATTACH '${SCRATCH}/private' AS other (TYPE local)",
        "CREATE SECRET s (TYPE s3, KEY_ID 'a', SECRET 'b')",
        "DROP SECRET s",
        "COPY (SELECT 1) TO '${SCRATCH}/open/out.csv'",
    ] {
        scene.denied(sql).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_query_names_only_the_allowed_paths() {
    let scene = Scene::new().await;
    scene.lake.write("open/a.csv", "n\n1\n");
    scene.lake.write("private/a.csv", "n\n2\n");
    assert_eq!(scene.rows("FROM '${SCRATCH}/open/*.csv'").await, ["1"]);
    scene.link("open/link", "private");
    for path in [
        "private/a.csv",
        "private",
        "private/absent.csv",
        "open/../private/a.csv",
        "*/a.csv",
        "open/link/a.csv",
    ] {
        let path = format!("'${{SCRATCH}}/{path}'");
        scene.denied(&format!("FROM {path}")).await;
        scene.denied(&format!("FROM read_csv({path})")).await;
        scene.denied(&format!("CREATE VIEW v AS FROM {path}")).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn ddl_names_only_the_warehouse_and_the_allowed_paths() {
    let scene = Scene::new().await;
    scene.rows(&text_table("t", "open/t")).await;
    assert_eq!(scene.rows("SELECT * FROM t").await, ["hello"]);
    scene
        .rows("CREATE TABLE parts (s STRING, p INT) PARTITIONED BY (p) WITH (format = 'text')")
        .await;

    for folder in ["private", "open/../private", "opened", "home"] {
        scene.denied(&text_table("u", folder)).await;
    }
    for format in FORMATS {
        let create = |name, folder| {
            format!(
                "CREATE TABLE {name} WITH (format = '{format}', location = '{folder}/{format}') AS SELECT 1 AS a"
            )
        };
        scene.denied(&create("u", "${SCRATCH}/private")).await;
        scene.denied(&create("u", "s3://elsewhere")).await;
        scene.rows(&create(format, "${SCRATCH}/open")).await;
        scene
            .rows(&format!("INSERT INTO {format} VALUES (2)"))
            .await;
        assert_eq!(
            scene.rows(&format!("SELECT sum(a) FROM {format}")).await,
            ["3"]
        );
    }
    for sql in [
        "CREATE SCHEMA s LOCATION '${SCRATCH}/private'",
        "ALTER TABLE parts ADD PARTITION (p = 1) LOCATION '${SCRATCH}/private'",
        "CREATE EXTERNAL TABLE u WITH (format = 'iceberg', metadata_location = '${FIXTURES}/iceberg/types/metadata/latest.metadata.json')",
        "CREATE EXTERNAL TABLE u STORED BY 'org.apache.paimon.hive.PaimonStorageHandler' TBLPROPERTIES ('paimon_location' = '${FIXTURES}/paimon/keys')",
        "CREATE EXTERNAL TABLE u STORED AS AVRO LOCATION '${SCRATCH}/open/u' TBLPROPERTIES ('avro.schema.url' = '${SCRATCH}/private/rows.txt')",
        r#"CREATE EXTERNAL TABLE u (s STRING) ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe'
         WITH SERDEPROPERTIES ('path' = '${SCRATCH}/private') STORED AS TEXTFILE LOCATION '${SCRATCH}/open/u'
         TBLPROPERTIES ('spark.sql.sources.provider' = 'text', 'spark.sql.sources.schema' =
         '{"type":"struct","fields":[{"name":"s","type":"string","nullable":true,"metadata":{}}]}')"#,
    ] {
        scene.denied(sql).await;
    }
    scene
        .rows("SET hive.metastore.warehouse.dir = '${SCRATCH}/private'")
        .await;
    scene.denied("CREATE TABLE u AS SELECT 1 AS a").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_tables_that_the_operator_registered_are_open_wherever_they_are() {
    let scene = Scene::new().await;
    scene.lake.write("elsewhere/t/rows.txt", "table\n");
    scene.lake.write("far/rows.txt", "partition\n");
    scene.lake.rows(&text_table("t", "elsewhere/t")).await;
    let partitioned =
        "CREATE TABLE parts (s STRING, p INT) PARTITIONED BY (p) WITH (format = 'text');
        ALTER TABLE parts ADD PARTITION (p = 1) LOCATION '${SCRATCH}/far'";
    scene.lake.rows(partitioned).await;

    scene.rows("INSERT INTO t SELECT s FROM parts").await;
    assert_eq!(
        scene.rows("SELECT * FROM t ORDER BY s").await,
        ["partition", "table"]
    );
    scene.denied(&text_table("u", "elsewhere/t")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_link_leads_nowhere_outside() {
    let scene = Scene::new().await;
    scene.link("open/link", "private");
    scene.link("open/dangling", "private/new");
    scene.denied(&text_table("u", "open/link")).await;
    scene
        .denied("CREATE TABLE u WITH (location = '${SCRATCH}/open/dangling') AS SELECT 1 AS a")
        .await;

    scene.rows(&text_table("t", "open/t")).await;
    scene.link("open/t/more.txt", "private/rows.txt");
    scene.denied("SELECT * FROM t").await;
    scene.denied("SELECT * FROM \"t$data_files\"").await;

    // The link takes the place of a folder that was allowed when it was registered.
    std::fs::remove_dir_all(scene.lake.path("open/t")).unwrap();
    scene.link("open/t", "private");
    scene.denied("SELECT * FROM t").await;
    scene.denied("INSERT INTO t VALUES ('x')").await;
    scene.denied("INSERT OVERWRITE t VALUES ('x')").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_path_in_a_manifest_or_a_property_leads_nowhere_outside() {
    let scene = Scene::new().await;
    register_delta_that_points_out(&scene).await;
    scene.denied("SELECT * FROM d").await;

    scene.lake.write(
        "open/links/manifest",
        scene.lake.with_folders("${SCRATCH}/private/rows.txt"),
    );
    let linking = "CREATE EXTERNAL TABLE links (s STRING) STORED AS
        INPUTFORMAT 'org.apache.hadoop.hive.ql.io.SymlinkTextInputFormat'
        OUTPUTFORMAT 'org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat' LOCATION '${SCRATCH}/open/links'";
    scene.rows(linking).await;
    scene.denied("SELECT * FROM links").await;

    let iceberg = "CREATE TABLE i (a INT) WITH (format = 'iceberg', \"write.data.path\" = '${SCRATCH}/private')";
    scene.rows(iceberg).await;
    scene.denied("INSERT INTO i VALUES (1)").await;
    scene.lake.rows("INSERT INTO i VALUES (1)").await;
    for reader in ["shared", "library"] {
        scene
            .rows(&format!("SET lakelet.scan.reader = '{reader}'"))
            .await;
        scene.denied("SELECT * FROM i").await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn workers_keep_to_the_same_folders() {
    let workers = Process::two_workers();
    let scene = Scene::with_workers(&format!("spread_above = 1\n{WORKER_TOKEN}"), &workers).await;
    register_delta_that_points_out(&scene).await;
    scene
        .rows("SET datafusion.optimizer.repartition_file_min_size = 1")
        .await;
    let refusal = scene
        .client
        .execute("SELECT max(s) FROM d")
        .await
        .unwrap_err();
    assert!(
        refusal.message().contains("outside the folders"),
        "{refusal}"
    );
    assert!(workers.iter().any(|it| it.metric("tasks_total") > 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_remote_store_is_fenced_like_local_disk() {
    // The one bucket of the double that takes commits.
    let (lake, s3) = lake_on_s3().await;
    lake.write("s3/like-oss/opened/rows.txt", "hush\n");
    lake.write(
        "s3/like-oss/open/links/manifest",
        "s3a://like-oss/opened/rows.txt",
    );
    let secret = format!(
        "[secrets.main]\ntype = 's3'\nkey_id = 'a'\nsecret = 'b'\nendpoint = '127.0.0.1:{}'",
        s3.port
    );
    let settings = format!("allowed_paths = ['s3://like-oss/open']\nspread_above = 1\n{secret}");
    let workers = [Process::worker(&secret)];
    let server = Process::server(&lake, &settings, &workers);
    let client = server.client().await;
    let denied = async |sql: &str| {
        let refusal = client.execute(sql).await.expect_err(sql);
        assert!(
            refusal.message().contains("outside the folders"),
            "{refusal}"
        );
    };

    for format in FORMATS {
        let create = |name: &str, folder: &str| {
            format!(
                "CREATE TABLE {name} WITH (format = '{format}', location = 's3://like-oss/{folder}/{format}') AS SELECT 1 AS a"
            )
        };
        let (clients, operators) = (format!("c_{format}"), format!("o_{format}"));
        client.rows(&create(&clients, "open")).await;
        lake.rows(&create(&operators, "registered")).await;
        for table in [clients, operators] {
            client
                .rows(&format!("INSERT INTO {table} VALUES (2)"))
                .await;
            assert_eq!(
                client.rows(&format!("SELECT sum(a) FROM {table}")).await,
                ["3"]
            );
        }
    }

    client
        .rows(
            "CREATE EXTERNAL TABLE links (s STRING) STORED AS
             INPUTFORMAT 'org.apache.hadoop.hive.ql.io.SymlinkTextInputFormat'
             OUTPUTFORMAT 'org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat' LOCATION 's3://like-oss/open/links'",
        )
        .await;
    denied("SELECT * FROM links").await;
    lake.rows(
        "CREATE TABLE i (a INT) WITH (format = 'iceberg', location = 's3://like-oss/open/i',
             \"write.data.path\" = 's3://like-oss/opened')",
    )
    .await;
    denied("INSERT INTO i VALUES (1)").await;
    assert_eq!(lake.files("s3/like-oss/opened").len(), 1);

    // Reading the operator's table of these files puts them in the caches.
    lake.rows("INSERT INTO i VALUES (1)").await;
    std::fs::remove_file(lake.path("s3/like-oss/opened/rows.txt")).unwrap();
    lake.rows(
        "CREATE EXTERNAL TABLE same (a INT) STORED AS PARQUET LOCATION 's3://like-oss/opened'",
    )
    .await;
    assert_eq!(client.rows("SELECT * FROM same").await, ["1"]);
    denied("SELECT * FROM i").await;
}

/// The table `d`, whose log names its file by an absolute path in `private`.
async fn register_delta_that_points_out(scene: &Scene) {
    let lake = &scene.lake;
    lake.rows("CREATE TABLE d WITH (format = 'delta', location = '${SCRATCH}/open/d') AS SELECT 'hush' AS s").await;
    for file in lake.files("open/d") {
        if file.ends_with(".parquet") {
            std::fs::rename(
                &file,
                lake.path("private").join(file.rsplit('/').next().unwrap()),
            )
            .unwrap();
        } else if let Ok(log) = std::fs::read_to_string(&file) {
            let absolute = lake.with_folders("\"path\":\"file://${SCRATCH}/private/");
            std::fs::write(file, log.replace("\"path\":\"", &absolute)).unwrap();
        }
    }
    assert_eq!(lake.rows("SELECT * FROM d").await, ["hush"]);
}
