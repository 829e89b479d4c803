//! The checks for a catalog that stores no records of its own, but makes them up from tables of one format.

use super::{assert_fails, sorted, strings};
use crate::ErrorKind::{AlreadyExists, Invalid, NotFound, Unsupported};
use crate::Result;
use crate::metastore::{DatabaseRecord, Metastore};

const ODD_NAMES: [&str; 4] = ["a b", "a+b%2fc", "t", "ü#北京?"];

/// As [`run`](super::run), for a metastore that has an [`only_format`](Metastore::only_format).
/// `create_table` takes the names of a database and of a table.
pub async fn run_for_one_format(
    store: &dyn Metastore,
    create_table: impl AsyncFn(&str, &str) -> Result<()>,
) -> Result<()> {
    let database = DatabaseRecord {
        name: format!("contract_{}", uuid::Uuid::new_v4().simple()),
        ..Default::default()
    };
    let name = database.name.as_str();
    store.create_database(&database).await?;
    assert_fails(store.create_database(&database).await, AlreadyExists);
    assert!(store.list_databases().await?.contains(&database.name));
    assert_eq!(
        store
            .get_database(name)
            .await?
            .map(|found| found.name)
            .as_deref(),
        Some(name)
    );

    let mut tables = Vec::new();
    for table in ODD_NAMES {
        match create_table(name, table).await {
            // A server may have rules for names.
            Err(_) if table != "t" => continue,
            created => created?,
        }
        assert_fails(create_table(name, table).await, AlreadyExists);
        let record = store.get_table(name, table).await?.unwrap_or_default();
        assert_eq!(
            (record.database.as_str(), record.name.as_str()),
            (name, table)
        );
        record.folder()?;
        tables.push(table);
    }
    assert_eq!(sorted(store.list_tables(name).await?), tables);
    assert_fails(store.drop_database(name).await, Invalid);

    missing_names_are_told_from_faults(store, name).await?;
    renames_keep_the_folder(store, name, tables[0]).await?;
    for table in tables {
        store.drop_table(name, table).await?;
        assert_eq!(store.get_table(name, table).await?, None);
    }
    store.drop_database(name).await?;
    assert_eq!(store.get_database(name).await?, None);
    Ok(())
}

/// Names are neither patterns nor paths. A server may refuse such a name, but must find nothing by it.
async fn missing_names_are_told_from_faults(store: &dyn Metastore, database: &str) -> Result<()> {
    assert_eq!(store.get_database("missing").await?, None);
    assert_eq!(store.get_table(database, "missing").await?, None);
    assert_eq!(store.get_table("missing", "t").await?, None);
    assert_eq!(store.list_tables("missing").await?, strings(&[]));
    assert_fails(store.drop_table(database, "missing").await, NotFound);
    assert_fails(store.drop_database("missing").await, NotFound);
    for name in ["*", "%", ".", "..", "t/", "t?", &format!("../{database}")] {
        assert_eq!(
            store.get_database(name).await.unwrap_or(None),
            None,
            "{name}"
        );
        assert_eq!(
            store.get_table(database, name).await.unwrap_or(None),
            None,
            "{name}"
        );
        assert_eq!(
            store.get_table(name, "t").await.unwrap_or(None),
            None,
            "{name}"
        );
        assert_eq!(
            store.list_tables(name).await.unwrap_or_default(),
            strings(&[]),
            "{name}"
        );
        assert!(store.drop_table(database, name).await.is_err(), "{name}");
        assert!(store.drop_database(name).await.is_err(), "{name}");
    }
    Ok(())
}

async fn renames_keep_the_folder(store: &dyn Metastore, database: &str, name: &str) -> Result<()> {
    let table = store.get_table(database, name).await?.unwrap_or_default();
    match store.rename_table(&table, database, "renamed").await {
        Err(error) if error.kind() == Unsupported => return Ok(()),
        renamed => renamed?,
    }
    assert_eq!(store.get_table(database, name).await?, None);
    let renamed = store
        .get_table(database, "renamed")
        .await?
        .unwrap_or_default();
    assert_eq!(renamed.folder()?, table.folder()?);
    store.rename_table(&renamed, database, name).await
}
