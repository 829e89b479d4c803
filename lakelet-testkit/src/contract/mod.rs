//! The checks that every [`TableFormat`](lakelet_core::format::TableFormat) must pass. Call [`run`] from a test.
//!
//! A format need not have partitions, overwrites, keys, row changes or versions. It must refuse what it lacks,
//! and get right what it accepts.

mod row_changes;

use std::path::{Path, PathBuf};

use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use futures::future::{join_all, try_join_all};
use lakelet_core::config::CatalogOptions;
use lakelet_core::format::{Claim, TableDefinition};
use lakelet_core::plugin::Plugins;
use lakelet_core::storage::Location;
use lakelet_core::{Context, ErrorKind, Result};
use lakelet_engine::{Config, Engine, Session};

/// Runs every check on tables made `WITH (format = ...)`, and panics at the first that does not hold.
///
/// It works in an embedded catalog in the empty folder `scratch`, so the test must link
/// `lakelet-metastore-local`.
pub async fn run(format: &str, scratch: &Path) -> Result<()> {
    let lake = Lake::open(format, scratch)?;
    lake.values_come_back().await?;
    lake.skipping_changes_no_answer().await?;
    lake.its_records_are_its_own().await?;
    lake.partitions_are_kept_or_refused().await?;
    lake.overwrites_replace_or_are_refused().await?;
    lake.keys_are_enforced_or_refused().await?;
    lake.a_failed_insert_leaves_nothing().await?;
    lake.racing_inserts_all_land().await?;
    lake.an_insert_sees_all_that_came_before_it().await?;
    lake.rows_change_or_are_refused().await?;
    lake.a_failed_change_leaves_nothing().await?;
    lake.racing_updates_all_count().await?;
    lake.a_damaged_file_is_an_error().await?;
    lake.only_managed_files_are_dropped().await
}

struct Lake {
    session: Session,
    format: String,
    scratch: PathBuf,
}

impl Lake {
    fn open(format: &str, scratch: &Path) -> Result<Self> {
        let config = Config::builder().data_dir(scratch).build()?;
        Ok(Self {
            session: Engine::new(config)?.session()?,
            format: format.to_owned(),
            scratch: scratch.to_owned(),
        })
    }

    /// Each row's values, joined by `|`. `FORMAT` in the SQL stands for the format's option.
    async fn rows(&self, sql: &str) -> Result<Vec<String>> {
        let sql = sql.replace("(FORMAT", &format!("(format = {}", literal(&self.format)));
        let mut lines = Vec::new();
        let batches = match self.session.execute(&sql).await.context(|| &sql)? {
            Some(rows) => rows.collect().await.context(|| &sql)?,
            None => Vec::new(),
        };
        let options = FormatOptions::new().with_null("NULL");
        for batch in batches {
            let columns = batch
                .columns()
                .iter()
                .map(|column| ArrayFormatter::try_new(column, &options));
            let columns = columns.collect::<Result<Vec<_>, _>>()?;
            let line = |row| {
                Vec::from_iter(columns.iter().map(|column| column.value(row).to_string())).join("|")
            };
            lines.extend((0..batch.num_rows()).map(line));
        }
        Ok(lines)
    }

    async fn expect(&self, sql: &str, expected: &[&str]) -> Result<()> {
        assert_eq!(self.rows(sql).await?, expected, "{sql}");
        Ok(())
    }

    /// False if the statement is refused as unsupported.
    async fn accepts(&self, sql: &str) -> Result<bool> {
        match self.rows(sql).await {
            Err(error) if error.kind() == ErrorKind::Unsupported => Ok(false),
            outcome => outcome.map(|_| true),
        }
    }

    async fn data_files(&self, table: &str) -> Result<Vec<PathBuf>> {
        let files = self
            .rows(&format!("SELECT file_path FROM `{table}$data_files`"))
            .await?;
        let on_disk = |file: &String| Location::parse(file).ok()?.local_path();
        let paths = Vec::from_iter(
            files
                .iter()
                .filter_map(on_disk)
                .filter(|path| path.exists()),
        );
        assert!(
            !paths.is_empty() && paths.len() == files.len(),
            "{files:?} are not on disk"
        );
        Ok(paths)
    }

    async fn values_come_back(&self) -> Result<()> {
        self.rows(
            "CREATE TABLE typed (id INT, b BOOLEAN, n BIGINT, f DOUBLE, d DECIMAL(20, 2), s STRING,
                                 day DATE, at TIMESTAMP) WITH (FORMAT)",
        )
        .await?;
        self.expect("SELECT * FROM typed", &[]).await?;
        self.rows(
            "INSERT INTO typed VALUES (1, true, 9007199254740993, -0.5, 123456789012345678.91, 'é''日',
                                       '1969-12-31', '2026-01-02 03:04:05.123456')",
        )
        .await?;
        self.rows("INSERT INTO typed (id) VALUES (2)").await?;
        let expected = [
            "1|true|9007199254740993|-0.5|123456789012345678.91|é'日|1969-12-31|2026-01-02T03:04:05.123456",
            "2|NULL|NULL|NULL|NULL|NULL|NULL|NULL",
        ];
        self.expect("SELECT * FROM typed ORDER BY id", &expected)
            .await?;
        self.expect("SELECT s, id FROM typed WHERE b", &["é'日|1"])
            .await?;
        let missing = self
            .rows("SELECT * FROM typed VERSION AS OF 987654321")
            .await;
        assert!(
            missing.is_err(),
            "a version that does not exist gave {missing:?}"
        );
        Ok(())
    }

    async fn skipping_changes_no_answer(&self) -> Result<()> {
        self.rows("CREATE TABLE many WITH (FORMAT) AS SELECT value AS id FROM range(20000)")
            .await?;
        self.rows("INSERT INTO many SELECT nullif(value, 20000) FROM range(20000, 40000)")
            .await?;
        for settings in [
            [
                "SET lakelet.scan.pruning = false",
                "SET datafusion.execution.target_partitions = 1",
            ],
            [
                "SET datafusion.optimizer.repartition_file_min_size = 1000",
                "SET datafusion.execution.target_partitions = 5",
            ],
            [
                "RESET lakelet.scan.pruning",
                "RESET datafusion.optimizer.repartition_file_min_size",
            ],
        ] {
            for setting in settings {
                self.rows(setting).await?;
            }
            for (rows, count) in [
                ("many", "40000"),
                ("many WHERE id = 19999", "1"),
                ("many WHERE id > 39990 OR id < 2", "11"),
                ("many WHERE id IS NULL", "1"),
                ("(SELECT * FROM many WHERE id >= 30000 LIMIT 7)", "7"),
                ("many a JOIN many b ON a.id = b.id + 39000", "1000"),
            ] {
                self.expect(&format!("SELECT count(*) FROM {rows}"), &[count])
                    .await?;
            }
        }
        Ok(())
    }

    async fn its_records_are_its_own(&self) -> Result<()> {
        self.rows("CREATE TABLE claimed (id INT) WITH (FORMAT)")
            .await?;
        let plugins = Plugins::linked();
        let mut definition = TableDefinition::default();
        definition.format = Some(self.format.clone());
        let asked_for = plugins.format_for(&definition)?;
        let values = [("type".into(), "local".into())].into();
        let catalog = CatalogOptions::new("local", values, Some(self.scratch.clone()))?;
        let record = catalog
            .build_metastore()?
            .get_table("default", "claimed")
            .await?;
        let record = record.expect("CREATE TABLE stores a record");
        assert_eq!(plugins.format_of(&record)?.name(), asked_for.name());
        let mut unmarked = record;
        unmarked.parameters.clear();
        unmarked.storage = Default::default();
        let claim = asked_for.format.claim(&unmarked);
        assert!(
            claim <= Some(Claim::FileLayout),
            "it claims a record without markers"
        );
        Ok(())
    }

    async fn partitions_are_kept_or_refused(&self) -> Result<()> {
        if !self
            .accepts("CREATE TABLE parted (id INT, p STRING) PARTITIONED BY (p) WITH (FORMAT)")
            .await?
        {
            return Ok(());
        }
        self.rows("INSERT INTO parted VALUES (1, 'a/b=é%'), (2, NULL), (3, '..')")
            .await?;
        self.expect(
            "SELECT * FROM parted ORDER BY id",
            &["1|a/b=é%", "2|NULL", "3|.."],
        )
        .await?;
        self.expect("SELECT id FROM parted WHERE p = 'a/b=é%'", &["1"])
            .await?;
        if self
            .accepts("INSERT OVERWRITE parted VALUES (4, '..')")
            .await?
        {
            self.expect("SELECT id FROM parted ORDER BY id", &["1", "2", "4"])
                .await?;
        }
        Ok(())
    }

    async fn overwrites_replace_or_are_refused(&self) -> Result<()> {
        self.rows("CREATE TABLE replaced WITH (FORMAT) AS SELECT 1 AS id")
            .await?;
        let is_done = self
            .accepts("INSERT OVERWRITE replaced SELECT id + 1 FROM replaced")
            .await?;
        self.expect("SELECT * FROM replaced", &[if is_done { "2" } else { "1" }])
            .await
    }

    async fn keys_are_enforced_or_refused(&self) -> Result<()> {
        if !self
            .accepts("CREATE TABLE keyed (id INT, v INT, PRIMARY KEY (id)) WITH (FORMAT)")
            .await?
        {
            return Ok(());
        }
        self.rows("INSERT INTO keyed VALUES (1, 1)").await?;
        self.accepts("INSERT INTO keyed VALUES (1, 2)").await?;
        self.expect("SELECT count(*) FROM keyed", &["1"]).await
    }

    async fn a_failed_insert_leaves_nothing(&self) -> Result<()> {
        self.rows("CREATE TABLE whole WITH (FORMAT) AS SELECT 1 AS id")
            .await?;
        let failed = self
            .rows("INSERT INTO whole SELECT 1 / (50000 - value) FROM range(60000)")
            .await;
        assert!(failed.is_err(), "a division by zero was inserted");
        self.expect("SELECT * FROM whole", &["1"]).await
    }

    async fn racing_inserts_all_land(&self) -> Result<()> {
        self.rows("CREATE TABLE raced (id INT) WITH (FORMAT)")
            .await?;
        let inserts = Vec::from_iter((1..=6).map(|id| format!("INSERT INTO raced VALUES ({id})")));
        try_join_all(inserts.iter().map(|sql| self.rows(sql))).await?;
        self.expect("SELECT count(*), sum(id) FROM raced", &["6|21"])
            .await
    }

    async fn an_insert_sees_all_that_came_before_it(&self) -> Result<()> {
        self.rows("CREATE TABLE counted WITH (FORMAT) AS SELECT 0 AS id")
            .await?;
        let insert = "INSERT INTO counted SELECT max(id) + 1 FROM counted";
        let mut landed = 0;
        for outcome in join_all((0..4).map(|_| self.rows(insert))).await {
            match outcome {
                Err(error) if error.kind() == ErrorKind::Conflict => {}
                outcome => landed += outcome.map(|_| 1)?,
            }
        }
        assert!(landed > 0, "every one of the racing inserts was refused");
        let expected = format!("{}|{landed}", landed + 1);
        self.expect("SELECT count(*), max(id) FROM counted", &[&expected])
            .await
    }

    async fn a_damaged_file_is_an_error(&self) -> Result<()> {
        self.rows("CREATE TABLE damaged WITH (FORMAT) AS SELECT value AS id FROM range(5000)")
            .await?;
        let file = &self.data_files("damaged").await?[0];
        let bytes = std::fs::read(file)?;
        std::fs::write(file, &bytes[..bytes.len() / 2])?;
        let uncached = Self::open(&self.format, &self.scratch)?;
        let outcome = uncached.rows("SELECT sum(id) FROM damaged").await;
        assert!(outcome.is_err(), "half of a file gave {outcome:?}");
        Ok(())
    }

    async fn only_managed_files_are_dropped(&self) -> Result<()> {
        let folder = literal(&self.scratch.join("elsewhere").to_string_lossy());
        for (location, stays) in [
            (String::new(), false),
            (format!(", location = {folder}"), true),
        ] {
            self.rows(&format!(
                "CREATE TABLE dropped WITH (FORMAT{location}) AS SELECT 1 AS id"
            ))
            .await?;
            let files = self.data_files("dropped").await?;
            self.rows("DROP TABLE dropped").await?;
            assert!(
                files.iter().all(|file| file.exists() == stays),
                "after DROP TABLE: {files:?}"
            );
        }
        Ok(())
    }
}

fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
