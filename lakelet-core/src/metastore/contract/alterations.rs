//! What ALTER TABLE asks of a metastore, which may refuse it as `Unsupported`.

use super::{Scratch, assert_fails};
use crate::ErrorKind::{AlreadyExists, Unsupported};
use crate::Result;
use crate::metastore::{Column, SwapOutcome, TableKind};

pub(super) async fn columns_change(s: &Scratch<'_>) -> Result<()> {
    let store = s.store;
    let table = s.partitioned_table("t", &["p"]);
    store.create_table(&table).await?;
    store
        .add_partitions(&table, &[s.partition(&table, &["a"], 0)])
        .await?;
    let mut altered = (store.get_table(&table.database, "t").await?).unwrap_or_default();
    altered.storage.columns.push(Column::new("added", "int"));

    let outcome = match store
        .alter_table(&altered, Some(("version", "stale")))
        .await
    {
        Err(error) if error.kind() == Unsupported => return Ok(()),
        outcome => outcome?,
    };
    assert!(matches!(outcome, SwapOutcome::Conflict), "{outcome:?}");
    s.assert_stored(&table).await?;
    let outcome = store.alter_table(&altered, None).await?;
    assert!(matches!(outcome, SwapOutcome::Applied), "{outcome:?}");
    let stored = (store.get_table(&table.database, "t").await?).unwrap_or_default();
    assert_eq!(stored.storage, altered.storage);

    let partitions = s.partitions(&stored, |_| true).await?;
    store.set_partition_columns(&stored, &partitions).await?;
    let partition = s.partitions(&stored, |_| true).await?.remove(0);
    assert_eq!(partition.storage.columns, stored.storage.columns);
    assert_eq!(partition.storage.location, partitions[0].storage.location);
    Ok(())
}

pub(super) async fn renames_move_no_file(s: &Scratch<'_>) -> Result<()> {
    let (store, database) = (s.store, &s.database.name);
    let mut table = s.table("t");
    table.kind = TableKind::Managed;
    store.create_table(&table).await?;
    store.create_table(&s.table("taken")).await?;
    std::fs::create_dir_all(s.folder.join("t"))?;
    std::fs::write(s.folder.join("t/data"), "rows")?;
    let table = (store.get_table(database, "t").await?).unwrap_or_default();

    match store.rename_table(&table, database, "taken").await {
        Err(error) if error.kind() == Unsupported => return Ok(()),
        outcome => assert_fails(outcome, AlreadyExists),
    }
    store.rename_table(&table, database, "u").await?;
    assert_eq!(s.table_names().await?, ["taken", "u"]);
    let renamed = (store.get_table(database, "u").await?).unwrap_or_default();
    assert_eq!(renamed.folder()?, table.folder()?);
    assert_eq!(std::fs::read_to_string(s.folder.join("t/data"))?, "rows");
    Ok(())
}

pub(super) async fn replacements_compare_first(s: &Scratch<'_>) -> Result<()> {
    let store = s.store;
    let mut table = s.partitioned_table("t", &["p"]);
    table.kind = TableKind::Managed;
    store.create_table(&table).await?;
    store
        .add_partitions(&table, &[s.partition(&table, &["a"], 0)])
        .await?;
    let read = (store.get_table(&table.database, "t").await?).unwrap_or_default();
    let mut new = read.clone();
    new.kind = TableKind::External;
    new.storage.input_format = Some("org.apache.hadoop.mapred.FileInputFormat".into());
    new.parameters.insert("converted".into(), "true".into());

    match store.replace_table(&read, &new).await {
        Err(error) if error.kind() == Unsupported => return Ok(()),
        outcome => assert!(matches!(outcome?, SwapOutcome::Applied)),
    }
    let outcome = store.replace_table(&read, &read).await?;
    assert!(matches!(outcome, SwapOutcome::Conflict), "{outcome:?}");
    let stored = (store.get_table(&table.database, "t").await?).unwrap_or_default();
    assert_eq!((stored.kind, &stored.storage), (new.kind, &new.storage));
    assert_eq!(stored.parameter("converted"), Some("true"));
    assert_eq!(s.partitions(&stored, |_| true).await?.len(), 1);
    Ok(())
}
