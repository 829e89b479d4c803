//! Times planning, pruning and applying deletes, each by itself.

#![allow(missing_docs, clippy::unwrap_used, reason = "a panic is the report")]

use std::sync::Arc;

use async_trait::async_trait;
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use datafusion::arrow::array::{Int64Array, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Field, Fields, Schema};
use lakelet::{Config, Engine, Session};
use lakelet_core::scan::{
    ColumnMapping, DataFile, Deleted, DeletedKeys, Deletes, FileType, MatchBy, read_file,
};
use lakelet_core::storage::{Location, Storage};
use tempfile::TempDir;
use tokio::runtime::Runtime;

const ROWS: u64 = 1_000_000;

struct Lake {
    runtime: Runtime,
    session: Session,
    home: TempDir,
}

impl Lake {
    fn new() -> Self {
        let home = TempDir::new().unwrap();
        let config = Config::builder().data_dir(home.path()).build().unwrap();
        Self {
            runtime: Runtime::new().unwrap(),
            session: Engine::new(config).unwrap().session().unwrap(),
            home,
        }
    }

    fn run(&self, sql: &str) {
        if let Some(rows) = self.runtime.block_on(self.session.execute(sql)).unwrap() {
            self.runtime.block_on(rows.collect()).unwrap();
        }
    }

    fn plan(&self, sql: &str) {
        let rows = self.runtime.block_on(self.session.execute(sql)).unwrap();
        let query = rows.unwrap().into_dataframe();
        self.runtime.block_on(query.create_physical_plan()).unwrap();
    }
}

fn planning(criterion: &mut Criterion) {
    let lake = Lake::new();
    lake.run("CREATE TABLE t AS SELECT value AS id, value % 10 AS kind FROM range(1000)");
    for tables in [2, 9, 30] {
        let joins = (1..tables).map(|n| format!("JOIN t t{n} ON t{n}.id = t{}.kind", n / 2));
        let query = format!(
            "SELECT count(*) FROM t t0 {}",
            Vec::from_iter(joins).join(" ")
        );
        let name = format!("plan a join of {tables} tables");
        criterion.bench_function(&name, |timer| timer.iter(|| lake.plan(&query)));
    }
}

fn pruning(criterion: &mut Criterion) {
    let lake = Lake::new();
    for format in ["parquet", "iceberg", "delta", "paimon"] {
        lake.run(&format!(
            "CREATE TABLE {format}_t PARTITIONED BY (p) WITH (format = '{format}')
             AS SELECT value AS id, CAST(value / 10 AS INT) AS p FROM range(10000)"
        ));
        for (by, filter) in [("partition", "p = 777"), ("bounds", "id = 7777")] {
            let query = format!("SELECT * FROM {format}_t WHERE {filter}");
            let name = format!("prune 1,000 {format} files by {by}");
            criterion.bench_function(&name, |timer| timer.iter(|| lake.plan(&query)));
        }
    }
}

#[derive(Debug)]
struct Loaded(Deleted);

#[async_trait]
impl Deletes for Loaded {
    async fn load(&self) -> lakelet::Result<Deleted> {
        Ok(self.0.clone())
    }
}

fn deletes(criterion: &mut Criterion) {
    let lake = Lake::new();
    let path = lake.home.path().join("rows.parquet");
    lake.run(&format!(
        "COPY (SELECT value AS id, value % 1000 AS kind FROM range({ROWS})) TO '{}'",
        path.display()
    ));
    let fields = Fields::from_iter(["id", "kind"].map(|it| Field::new(it, DataType::Int64, true)));
    let mapping = Arc::new(ColumnMapping::of_fields(MatchBy::Name, &fields));
    let location = Location::from_user(path.to_str().unwrap()).unwrap();
    let (size, reader) = (path.metadata().unwrap().len(), FileType::Parquet.reader());
    let mut file = DataFile::new(location, size, reader.unwrap(), Arc::clone(&mapping));

    let doomed = || (0..ROWS).step_by(20);
    let (mut by_position, mut by_key) = (Deleted::default(), Deleted::default());
    by_position.positions = Some(Arc::new(doomed().collect()));
    let ids = Arc::new(Int64Array::from_iter_values(doomed().map(|id| id as i64)));
    let ids = [RecordBatch::try_from_iter([("id", ids as _)]).unwrap()];
    let keys = DeletedKeys::new(fields[..1].into(), mapping.columns[..1].to_vec(), &ids);
    by_key.keys.push(Arc::new(keys.unwrap()));

    let (storage, schema) = (Storage::new(1 << 20), Arc::new(Schema::new(fields)));
    let mut group = criterion.benchmark_group("read a file");
    group.throughput(Throughput::Elements(ROWS));
    for (name, deleted) in [
        ("with no deletes", Deleted::default()),
        ("less 5% by position", by_position),
        ("less 5% by key", by_key),
    ] {
        file.deletes = Some(Arc::new(Loaded(deleted)));
        let read = || read_file(&storage, file.clone(), Arc::clone(&schema));
        group.bench_function(name, |timer| {
            timer.iter(|| lake.runtime.block_on(read()).unwrap())
        });
    }
}

criterion_group!(benches, planning, pruning, deletes);
criterion_main!(benches);
