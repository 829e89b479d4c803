//! An engine with an embedded catalog and a scratch folder of its own.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use lakelet_core::Result;
use lakelet_core::config::CatalogOptions;
use lakelet_core::metastore::{Metastore, TableRecord};
use lakelet_core::storage::{RequestKind, RequestLog};
use lakelet_engine::{Config, Engine, Session, split_statements};
use tempfile::TempDir;

pub const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

pub struct Lake {
    pub engine: Engine,
    pub session: Session,
    /// If set, SQL goes to this server in place of the session.
    #[cfg(all(feature = "server", unix))]
    pub remote: Option<(crate::server::Client, crate::server::Process)>,
    scratch: TempDir,
}

impl Lake {
    pub fn new() -> Self {
        Self::with_config("")
    }

    /// With a catalog of these options in the place of the embedded one, and under its name.
    pub fn in_catalog(options: &str) -> Self {
        Self::with_config(&format!("[catalogs.local]\n{options}"))
    }

    /// In the TOML, `${SCRATCH}` is the scratch folder.
    pub fn with_config(toml: &str) -> Self {
        let scratch = TempDir::with_prefix("lakelet-test-").unwrap();
        let toml = toml.replace("${SCRATCH}", scratch.path().to_str().unwrap());
        let config = Config::builder()
            .data_dir(scratch.path().join("home"))
            .toml(&toml, "the test")
            .build();
        let engine = Engine::new(config.unwrap()).unwrap();
        Self {
            session: engine.session().unwrap(),
            engine,
            #[cfg(all(feature = "server", unix))]
            remote: None,
            scratch,
        }
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.scratch.path().join(relative)
    }

    /// The paths of the files below a folder in the scratch folder, which need not exist.
    pub fn files(&self, relative: &str) -> Vec<String> {
        let folder = Some(self.path(relative)).filter(|folder| folder.exists());
        let files = folder.iter().flat_map(|folder| files_under(folder));
        files
            .map(|file| file.to_str().unwrap().to_owned())
            .collect()
    }

    /// Writes a file in the scratch folder.
    pub fn write(&self, relative: &str, contents: impl AsRef<[u8]>) {
        let path = self.path(relative);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, contents).unwrap();
    }

    /// Puts a record in the embedded catalog, as another engine would.
    pub async fn store(&self, record: &TableRecord) {
        self.metastore().create_table(record).await.unwrap();
    }

    /// The embedded catalog.
    pub fn metastore(&self) -> Arc<dyn Metastore> {
        let values = [("type".into(), "local".into())].into();
        let options = CatalogOptions::new("local", values, Some(self.path("home"))).unwrap();
        options.build_metastore().unwrap()
    }

    /// Copies a fixture such as `hive/text_types` to a path in the scratch folder, to be changed there.
    pub fn copy_fixture(&self, fixture: &str, relative: &str) {
        let source = Path::new(FIXTURES).join(fixture);
        for file in files_under(&source) {
            let below = file.strip_prefix(&source).unwrap().display();
            self.write(
                &format!("{relative}/{below}"),
                std::fs::read(&file).unwrap(),
            );
        }
    }

    /// Runs a script, in which `${SCRATCH}` and `${FIXTURES}` are those folders. Returns the rows of its
    /// last statement, if that is a query.
    pub async fn run(&self, script: &str) -> Result<Option<Vec<Vec<String>>>> {
        let script = self.with_folders(&format!("{script}\n;"));
        let statements = split_statements(&script);
        let mut last = None;
        for sql in statements
            .complete
            .into_iter()
            .chain(Some(statements.rest).filter(|rest| !rest.is_empty()))
        {
            let batches = self.execute(sql).await?;
            last = batches.map(|batches| Vec::from_iter(batches.iter().flat_map(cells)));
        }
        last.iter_mut()
            .flatten()
            .flatten()
            .for_each(|cell| *cell = self.without_folders(cell));
        Ok(last)
    }

    async fn execute(&self, sql: &str) -> Result<Option<Vec<RecordBatch>>> {
        #[cfg(all(feature = "server", unix))]
        if let Some((client, _)) = &self.remote {
            let batches = client.execute(sql).await;
            return batches.map_err(|status| lakelet_core::Error::invalid(status.message()));
        }
        match self.session.execute(sql).await? {
            Some(rows) => rows.collect().await.map(Some),
            None => Ok(None),
        }
    }

    pub fn take_notices(&self) -> Vec<String> {
        #[cfg(all(feature = "server", unix))]
        if let Some((client, _)) = &self.remote {
            return client.take_notices();
        }
        self.session.take_notices()
    }

    /// With the paths that `${SCRATCH}` and `${FIXTURES}` stand for.
    pub fn with_folders(&self, text: &str) -> String {
        text.replace("${SCRATCH}", self.scratch.path().to_str().unwrap())
            .replace("${FIXTURES}", FIXTURES)
    }

    /// The rows of a script that must succeed, each with its values joined by spaces.
    pub async fn rows(&self, script: &str) -> Vec<String> {
        let rows = self
            .run(script)
            .await
            .unwrap_or_else(|error| panic!("{script}\n{error}"));
        rows.unwrap_or_default()
            .iter()
            .map(|row| row.join(" "))
            .collect()
    }

    /// Of the table `t`.
    pub async fn latest_version(&self) -> String {
        self.rows(
            "SELECT version FROM `t$history` ORDER BY committed_at DESC, version DESC LIMIT 1",
        )
        .await
        .remove(0)
    }

    /// The sum of a metric over the whole plan of a query.
    pub async fn metric(&self, query: &str, name: &str) -> usize {
        let frame = self
            .session
            .execute(query)
            .await
            .unwrap()
            .unwrap()
            .into_dataframe();
        let context = frame.task_ctx().into();
        let plan = frame.create_physical_plan().await.unwrap();
        datafusion::physical_plan::collect(plan.clone(), context)
            .await
            .unwrap();
        let (mut nodes, mut sum) = (vec![plan], 0);
        while let Some(node) = nodes.pop() {
            let metrics = node.metrics().unwrap_or_default();
            let named = metrics.iter().filter(|it| it.value().name() == name);
            sum += named.map(|it| it.value().as_usize()).sum::<usize>();
            nodes.extend(node.children().into_iter().cloned());
        }
        sum
    }

    /// The message of a script that must fail.
    pub async fn error(&self, script: &str) -> String {
        self.without_folders(&self.run(script).await.expect_err(script).to_string())
    }

    pub fn without_folders(&self, text: &str) -> String {
        text.replace(self.scratch.path().to_str().unwrap(), "${SCRATCH}")
            .replace(FIXTURES, "${FIXTURES}")
    }
}

/// The paths that requests of one kind have gone to since the log was last read, in order.
pub fn requested(log: &RequestLog, kind: RequestKind) -> Vec<String> {
    let mut paths: Vec<_> = log
        .take()
        .into_iter()
        .filter(|request| request.kind == kind)
        .map(|request| request.path)
        .collect();
    paths.sort();
    paths
}

/// The listed folders of a Hive table, less those in which it looks for a journal or a log.
pub fn listed_partitions(log: &RequestLog) -> Vec<String> {
    let mut listed = requested(log, RequestKind::List);
    listed.retain(|folder| !folder.rsplit('/').next().unwrap().starts_with(['_', '.']));
    listed
}

/// Every file in a folder and its subfolders, in order.
pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let mut entries: Vec<_> = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    entries.sort();
    entries
        .into_iter()
        .flat_map(|entry| {
            if entry.is_dir() {
                files_under(&entry)
            } else {
                vec![entry]
            }
        })
        .collect()
}

/// NULL is `NULL`, and the empty string is `(empty)`.
pub fn cells(batch: &RecordBatch) -> Vec<Vec<String>> {
    let options = FormatOptions::new().with_null("NULL");
    let columns: Vec<_> = batch
        .columns()
        .iter()
        .map(|column| ArrayFormatter::try_new(column, &options).unwrap())
        .collect();
    let cell = |text: String| {
        if text.is_empty() {
            "(empty)".into()
        } else {
            text
        }
    };
    (0..batch.num_rows())
        .map(|row| {
            columns
                .iter()
                .map(|column| cell(column.value(row).to_string()))
                .collect()
        })
        .collect()
}
