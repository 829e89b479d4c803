mod format;
mod processes;

use std::path::Path;
use std::sync::Arc;

use lakelet_core::config::CatalogOptions;
use lakelet_core::metastore::{DatabaseRecord, Metastore, contract};
use lakelet_core::{ErrorKind, Result};
use tempfile::tempdir;

fn build(uri: &str, data_dir: Option<&Path>) -> Result<Arc<dyn Metastore>> {
    let values = [("type", "local"), ("uri", uri)].map(|(key, value)| (key.into(), value.into()));
    CatalogOptions::new("local", values.into(), data_dir.map(Path::to_owned))?.build_metastore()
}

fn open(folder: &Path) -> Arc<dyn Metastore> {
    build("", Some(folder)).unwrap()
}

fn database(name: &str) -> DatabaseRecord {
    let mut database = DatabaseRecord::default();
    database.name = name.into();
    database
}

#[tokio::test]
async fn keeps_the_contract() {
    let folder = tempdir().unwrap();
    let store = open(folder.path());
    contract::run(&*store, folder.path()).await.unwrap();
}

#[tokio::test]
async fn nothing_is_created_before_the_first_write() {
    let parent = tempdir().unwrap();
    let folder = parent.path().join("new/data");
    let store = open(&folder);
    assert_eq!(store.list_databases().await.unwrap(), ["default"]);
    let warehouse = format!("file:{}/warehouse", folder.display());
    assert_eq!(store.default_warehouse(), Some(warehouse));
    assert_eq!(parent.path().read_dir().unwrap().count(), 0);

    store.create_database(&database("sales")).await.unwrap();
    let reopened = open(&folder).list_databases().await.unwrap();
    assert_eq!(reopened, ["default", "sales"]);
}

#[tokio::test]
async fn the_default_schema_stays() {
    let folder = tempdir().unwrap();
    let dropped = open(folder.path()).drop_database("default").await;
    assert_eq!(dropped.unwrap_err().kind(), ErrorKind::Invalid);
}

#[test]
fn a_uri_names_a_folder_on_this_machine() {
    for uri in ["/a b", "file:/a b", "file:///a b"] {
        let store = build(uri, Some(Path::new("/data"))).unwrap();
        assert_eq!(store.default_warehouse().unwrap(), "file:/a b/warehouse");
    }
    for uri in ["s3://bucket/a", "file://host/a"] {
        assert_eq!(build(uri, None).unwrap_err().kind(), ErrorKind::Config);
    }
}

#[tokio::test]
async fn having_no_folder_matters_only_on_use() {
    let store = build("", None).unwrap();
    let error = store.list_databases().await.unwrap_err();
    assert!(error.to_string().contains("LAKELET_HOME"), "{error}");
}
