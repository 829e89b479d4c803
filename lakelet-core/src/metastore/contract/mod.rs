//! The checks that every [`Metastore`] that can write must pass. Call [`run`] from a test.

mod alterations;
mod one_format;

use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::future::try_join_all;
use tokio::time::timeout;

pub use self::one_format::run_for_one_format;
use super::{
    Column, DatabaseRecord, Metastore, NULL_PARTITION, PartitionFilter, PartitionRecord,
    Properties, StorageDescriptor, SwapOutcome, TableKind, TableRecord,
};
use crate::ErrorKind::{AlreadyExists, Invalid, NotFound};
use crate::{ErrorKind, Result};

/// Runs every check, and panics at the first that does not hold.
///
/// It works in databases with new names, and drops them. Their files go under `warehouse`, a folder
/// on this machine that the metastore can reach.
pub async fn run(metastore: &dyn Metastore, warehouse: &Path) -> Result<()> {
    run_without_races(metastore, warehouse).await?;
    check(metastore, warehouse, racing_swaps_have_one_winner).await
}

/// As [`run`], for an emulator that cannot referee writers who race.
pub async fn run_without_races(metastore: &dyn Metastore, warehouse: &Path) -> Result<()> {
    check(metastore, warehouse, databases_round_trip).await?;
    check(metastore, warehouse, tables_round_trip).await?;
    check(metastore, warehouse, views_round_trip).await?;
    check(metastore, warehouse, missing_records_are_told_from_faults).await?;
    check(metastore, warehouse, odd_partition_values_round_trip).await?;
    check(metastore, warehouse, partitions_are_added_once_and_dropped).await?;
    check(metastore, warehouse, many_partitions_are_filtered).await?;
    check(metastore, warehouse, drops_leave_the_data).await?;
    check(metastore, warehouse, swaps_compare_first).await?;
    check(metastore, warehouse, updates_keep_the_edits_of_others).await?;
    check(metastore, warehouse, alterations::columns_change).await?;
    check(metastore, warehouse, alterations::renames_move_no_file).await?;
    check(
        metastore,
        warehouse,
        alterations::replacements_compare_first,
    )
    .await?;
    check(metastore, warehouse, locks_exclude).await
}

/// Runs a check in a database of its own, and then drops that.
async fn check<'a>(
    store: &'a dyn Metastore,
    warehouse: &Path,
    check: impl AsyncFnOnce(&Scratch<'a>) -> Result<()>,
) -> Result<()> {
    let scratch = Scratch::create(store, warehouse).await?;
    check(&scratch).await?;
    for table in scratch.table_names().await? {
        store.drop_table(&scratch.database.name, &table).await?;
    }
    store.drop_database(&scratch.database.name).await
}

async fn databases_round_trip(s: &Scratch<'_>) -> Result<()> {
    let store = s.store;
    let name = s.database.name.as_str();
    assert!(store.list_databases().await?.iter().any(|db| db == name));
    assert_eq!(store.get_database(name).await?.as_ref(), Some(&s.database));
    assert_fails(store.create_database(&s.database).await, AlreadyExists);

    store.create_table(&s.table("t")).await?;
    assert_fails(store.drop_database(name).await, Invalid);
    assert_eq!(store.list_tables(name).await?, ["t"]);
    Ok(())
}

async fn tables_round_trip(s: &Scratch<'_>) -> Result<()> {
    let mut external = s.partitioned_table("external", &["dt", "region"]);
    external.storage.bucket_columns = strings(&["id"]);
    external.storage.bucket_count = Some(4);
    external.storage.parameters = properties("origin", "contract");
    let mut managed = s.table("managed");
    managed.kind = TableKind::Managed;
    for table in [&external, &managed] {
        s.store.create_table(table).await?;
        s.assert_stored(table).await?;
        assert_fails(s.store.create_table(table).await, AlreadyExists);
    }
    assert_eq!(s.table_names().await?, ["external", "managed"]);

    s.store.drop_table(&s.database.name, "managed").await?;
    assert_eq!(s.table_names().await?, ["external"]);
    assert_eq!(s.store.get_table(&s.database.name, "managed").await?, None);
    Ok(())
}

async fn views_round_trip(s: &Scratch<'_>) -> Result<()> {
    let mut view = s.table("v");
    view.kind = TableKind::View;
    view.storage = StorageDescriptor {
        columns: view.storage.columns,
        ..Default::default()
    };
    view.view_original_text = Some("SELECT * FROM t".into());
    view.view_expanded_text = Some("SELECT `t`.`id`, `t`.`tags` FROM `db`.`t`".into());
    s.store.create_table(&view).await?;
    assert_eq!(s.table_names().await?, ["v"]);
    s.assert_stored(&view).await
}

async fn missing_records_are_told_from_faults(s: &Scratch<'_>) -> Result<()> {
    let store = s.store;
    let database = s.database.name.as_str();
    store.create_table(&s.table("t")).await?;
    // Names are neither patterns nor SQL.
    for name in ["missing", "*", "%", "_", "t' OR ''='"] {
        assert_eq!(store.get_database(name).await?, None, "{name}");
        assert_eq!(store.get_table(database, name).await?, None, "{name}");
        assert_eq!(store.get_table(name, "t").await?, None, "{name}");
        assert_eq!(store.list_tables(name).await?, strings(&[]), "{name}");
    }
    assert_fails(store.drop_database("missing").await, NotFound);
    assert_fails(store.drop_table(database, "missing").await, NotFound);

    let mut table = s.partitioned_table("missing", &["p"]);
    let all = PartitionFilter::all();
    let one = [s.partition(&table, &["1"], 0)];
    assert_fails(store.get_partitions(&table, &all).await, NotFound);
    assert_fails(store.list_partitions(&table).await, NotFound);
    assert_fails(store.add_partitions(&table, &one).await, NotFound);
    assert_fails(store.swap_table(&table, "version", "0").await, NotFound);
    table.database = "missing".into();
    assert_fails(store.create_table(&table).await, NotFound);
    Ok(())
}

async fn odd_partition_values_round_trip(s: &Scratch<'_>) -> Result<()> {
    let table = s.partitioned_table("t", &["p", "q"]);
    s.store.create_table(&table).await?;
    let odd = "a|A|a b|a+b|a/b|a%2Fb|x=y|100%|07|7|it's|\"|\\|[*?]|12:00|ü北京";
    let mut partitions = Vec::new();
    for (number, value) in odd.split('|').chain([NULL_PARTITION]).enumerate() {
        let mut partition = s.partition(&table, &[value, "q/1"], number);
        partition.storage.serde_parameters = properties("field.delim", &number.to_string());
        partitions.push(partition);
    }
    s.store.add_partitions(&table, &partitions).await?;

    let values = partitions.iter().map(|partition| partition.values.clone());
    let listed = s.store.list_partitions(&table).await?;
    assert_eq!(sorted(listed), sorted(values.collect()));
    for expected in partitions {
        let wanted = expected.values.clone();
        let mut found = s.partitions(&table, move |values| values == wanted).await?;
        for partition in &mut found {
            forget_additions(&mut partition.parameters, &expected.parameters);
        }
        assert_eq!(found, [expected]);
    }
    Ok(())
}

async fn partitions_are_added_once_and_dropped(s: &Scratch<'_>) -> Result<()> {
    let store = s.store;
    let table = s.partitioned_table("t", &["p"]);
    store.create_table(&table).await?;
    assert_eq!(s.partitions(&table, |_| true).await?, []);
    assert!(!store.has_partitions(&table).await?);
    let [first, again, other] =
        [("a", 0), ("a", 1), ("b/c", 2)].map(|(p, folder)| s.partition(&table, &[p], folder));
    let location = first.storage.location.clone();
    store.add_partitions(&table, &[]).await?;
    let twice = [first, again.clone()];
    store.add_partitions(&table, &twice).await?;
    store.add_partitions(&table, &[again, other]).await?;
    assert!(store.has_partitions(&table).await?);
    let too_long = [s.partition(&table, &["x", "y"], 3)];
    assert_fails(store.add_partitions(&table, &too_long).await, Invalid);

    let other = strings(&["b/c"]);
    store.drop_partition(&table, &other).await?;
    assert_fails(store.drop_partition(&table, &other).await, NotFound);
    let left = s.partitions(&table, |_| true).await?;
    assert_eq!(left.len(), 1);
    assert_eq!(left[0].storage.location, location);

    let mut changed = [
        s.partition(&table, &["a"], 4),
        s.partition(&table, &["b/c"], 5),
    ];
    changed[0].parameters = properties("note", "changed");
    store.set_partition_parameters(&table, &changed).await?;
    let left = s.partitions(&table, |_| true).await?;
    assert_eq!((left.len(), &left[0].storage.location), (1, &location));
    assert_eq!(left[0].parameters["note"], "changed");

    store.drop_table(&table.database, "t").await?;
    store.create_table(&table).await?;
    assert_eq!(s.partitions(&table, |_| true).await?, []);
    Ok(())
}

/// There are more than a metastore is likely to send or fetch at once.
async fn many_partitions_are_filtered(s: &Scratch<'_>) -> Result<()> {
    let table = s.partitioned_table("t", &["n"]);
    s.store.create_table(&table).await?;
    let numbers: Vec<_> = (0..350).map(|number| format!("{number:03}")).collect();
    let partitions: Vec<_> = (numbers.iter().enumerate())
        .map(|(folder, number)| s.partition(&table, &[number], folder))
        .collect();
    s.store.add_partitions(&table, &partitions).await?;

    let found = s.partitions(&table, |n| n[0].as_str() >= "010").await?;
    let found = found.into_iter().flat_map(|partition| partition.values);
    assert_eq!(sorted(found.collect()), numbers[10..]);
    assert_eq!(s.partitions(&table, |_| false).await?, []);
    Ok(())
}

async fn drops_leave_the_data(s: &Scratch<'_>) -> Result<()> {
    let mut table = s.partitioned_table("t", &["p"]);
    table.kind = TableKind::Managed;
    s.store.create_table(&table).await?;
    let partitions = [0, 1].map(|folder| s.partition(&table, &[&folder.to_string()], folder));
    s.store.add_partitions(&table, &partitions).await?;
    let folders = ["t/0", "t/1"].map(|folder| s.folder.join(folder));
    for folder in &folders {
        std::fs::create_dir_all(folder)?;
        std::fs::write(folder.join("data"), "rows")?;
    }

    s.store.drop_partition(&table, &strings(&["0"])).await?;
    s.store.drop_table(&table.database, "t").await?;
    s.store.drop_database(&table.database).await?;
    assert_eq!(s.store.get_database(&table.database).await?, None);
    for folder in &folders {
        assert_eq!(std::fs::read_to_string(folder.join("data"))?, "rows");
    }
    s.store.create_database(&s.database).await
}

async fn swaps_compare_first(s: &Scratch<'_>) -> Result<()> {
    let store = s.store;
    let old = s.table("t");
    store.create_table(&old).await?;
    let mut new = old.clone();
    new.parameters = properties("version", "1");

    for (key, expected) in [("version", "stale"), ("absent", "")] {
        let outcome = store.swap_table(&new, key, expected).await?;
        assert!(matches!(outcome, SwapOutcome::Conflict), "{outcome:?}");
    }
    s.assert_stored(&old).await?;
    let outcome = store.swap_table(&new, "version", "0").await?;
    assert!(matches!(outcome, SwapOutcome::Applied), "{outcome:?}");
    s.assert_stored(&new).await?;

    new.parameters = properties("other", "1");
    let outcome = store.swap_table(&new, "version", "1").await?;
    assert!(matches!(outcome, SwapOutcome::Applied), "{outcome:?}");
    s.assert_stored(&new).await
}

async fn updates_keep_the_edits_of_others(s: &Scratch<'_>) -> Result<()> {
    let store = s.store;
    let mut table = s.partitioned_table("t", &["p"]);
    table.parameters.insert("stale".into(), "1".into());
    store.create_table(&table).await?;
    let partition = s.partition(&table, &["a"], 0);
    store.add_partitions(&table, &[partition]).await?;
    let read = async || -> Result<TableRecord> {
        let found = store.get_table(&table.database, "t").await?;
        Ok(found.unwrap_or_default())
    };

    let [mut first, mut second, mut rival] = [read().await?, read().await?, read().await?];
    first.parameters.insert("note".into(), "first".into());
    rival.parameters.insert("note".into(), "rival".into());
    second.parameters.remove("stale");
    let outcome = store.swap_table(&first, "version", "0").await?;
    assert!(matches!(outcome, SwapOutcome::Applied), "{outcome:?}");
    let outcome = store.swap_table(&second, "version", "0").await?;
    assert!(matches!(outcome, SwapOutcome::Applied), "{outcome:?}");
    let outcome = store.swap_table(&rival, "version", "0").await?;
    assert!(matches!(outcome, SwapOutcome::Conflict), "{outcome:?}");
    let stored = read().await?;
    assert_eq!(stored.parameter("note"), Some("first"));
    assert_eq!(stored.parameter("stale"), None);

    let mut first = s.partitions(&table, |_| true).await?;
    let mut second = first.clone();
    first[0].parameters.insert("note".into(), "first".into());
    second[0].parameters.remove("loaded_by");
    store.set_partition_parameters(&table, &first).await?;
    store.set_partition_parameters(&table, &second).await?;
    let stored = s.partitions(&table, |_| true).await?;
    assert_eq!(stored[0].parameters["note"], "first");
    assert!(!stored[0].parameters.contains_key("loaded_by"));
    Ok(())
}

async fn racing_swaps_have_one_winner(s: &Scratch<'_>) -> Result<()> {
    s.store.create_table(&s.table("t")).await?;
    let commit = async |writer: u8| -> Result<Option<TableRecord>> {
        let mut table = s.table("t");
        table.parameters = properties("version", &writer.to_string());
        let lock = s.store.lock_table(&table.database, "t").await?;
        let outcome = s.store.swap_table(&table, "version", "0").await?;
        if let Some(lock) = lock {
            lock.release().await?;
        }
        match outcome {
            SwapOutcome::Applied => Ok(Some(table)),
            SwapOutcome::Conflict => Ok(None),
            SwapOutcome::Unknown(error) => Err(error),
        }
    };
    let outcomes = try_join_all((1..=4).map(commit)).await?;
    let winners: Vec<_> = outcomes.into_iter().flatten().collect();
    assert_eq!(winners.len(), 1);
    s.assert_stored(&winners[0]).await
}

async fn locks_exclude(s: &Scratch<'_>) -> Result<()> {
    let lock = |table| s.store.lock_table(&s.database.name, table);
    s.store.create_table(&s.table("t")).await?;
    s.store.create_table(&s.table("u")).await?;
    let Some(first) = lock("t").await? else {
        return Ok(());
    };
    first.ensure_held().await?;
    let unrelated = lock("u").await?;

    let mut waiter = lock("t");
    let early = timeout(Duration::from_millis(500), &mut waiter).await;
    assert!(early.is_err(), "a second lock did not wait: {early:?}");
    first.release().await?;
    // Dropping a lock gives it up too.
    drop(waiter.await?);
    for lock in [lock("t").await?, unrelated].into_iter().flatten() {
        lock.release().await?;
    }
    Ok(())
}

/// A database for one check, and the records that go in it.
struct Scratch<'a> {
    store: &'a dyn Metastore,
    database: DatabaseRecord,
    folder: PathBuf,
}

impl<'a> Scratch<'a> {
    async fn create(store: &'a dyn Metastore, warehouse: &Path) -> Result<Self> {
        let name = format!("contract_{}", uuid::Uuid::new_v4().simple());
        let folder = warehouse.join(&name);
        let database = DatabaseRecord {
            name,
            location: Some(format!("file:{}", folder.display())),
            comment: Some("it's für one check".into()),
            parameters: properties("team", "data"),
        };
        store.create_database(&database).await?;
        Ok(Self {
            store,
            database,
            folder,
        })
    }

    fn table(&self, name: &str) -> TableRecord {
        let mut id = Column::new("id", "bigint");
        id.comment = Some("the key".into());
        TableRecord {
            database: self.database.name.clone(),
            name: name.into(),
            owner: Some("ana".into()),
            storage: StorageDescriptor {
                columns: vec![id, Column::new("tags", "map<string,array<decimal(10,2)>>")],
                location: Some(format!("file:{}/{name}", self.folder.display())),
                input_format: Some("com.example.Input".into()),
                output_format: Some("com.example.Output".into()),
                serde: Some("com.example.SerDe".into()),
                serde_parameters: properties("field.delim", "\u{1}"),
                ..Default::default()
            },
            parameters: properties("version", "0"),
            ..Default::default()
        }
    }

    fn partitioned_table(&self, name: &str, keys: &[&str]) -> TableRecord {
        TableRecord {
            partition_keys: keys.iter().map(|key| Column::new(*key, "string")).collect(),
            ..self.table(name)
        }
    }

    fn partition(&self, table: &TableRecord, values: &[&str], folder: usize) -> PartitionRecord {
        let location = format!("file:{}/{}/{folder}", self.folder.display(), table.name);
        PartitionRecord {
            values: strings(values),
            storage: StorageDescriptor {
                location: Some(location),
                ..table.storage.clone()
            },
            parameters: properties("loaded_by", "ana"),
            ..Default::default()
        }
    }

    async fn table_names(&self) -> Result<Vec<String>> {
        Ok(sorted(self.store.list_tables(&self.database.name).await?))
    }

    async fn partitions(
        &self,
        table: &TableRecord,
        keep: impl Fn(&[String]) -> bool + Send + Sync + 'static,
    ) -> Result<Vec<PartitionRecord>> {
        let filter = PartitionFilter::new(move |all| all.iter().map(|one| keep(one)).collect());
        self.store.get_partitions(table, &filter).await
    }

    async fn assert_stored(&self, expected: &TableRecord) -> Result<()> {
        let mut stored = (self.store.get_table(&expected.database, &expected.name)).await?;
        if let Some(stored) = &mut stored {
            forget_additions(&mut stored.parameters, &expected.parameters);
        }
        assert_eq!(stored.as_ref(), Some(expected));
        Ok(())
    }
}

/// A metastore may add parameters of its own, such as statistics.
fn forget_additions(stored: &mut Properties, written: &Properties) {
    stored.retain(|key, _| written.contains_key(key));
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T>, kind: ErrorKind) {
    let failed_so = result.as_ref().is_err_and(|error| error.kind() == kind);
    assert!(failed_so, "expected {kind:?}, but got {result:?}");
}

fn properties(key: &str, value: &str) -> Properties {
    [(key.to_owned(), value.to_owned())].into()
}

fn strings(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|text| (*text).to_owned()).collect()
}

fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}
