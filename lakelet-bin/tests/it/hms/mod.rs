//! The Hive Metastore plugin against a scripted server. `real_hms` has the tests against Hive's own.

mod connections;
mod locks;
mod options;
#[cfg(feature = "hive")]
mod pruning;
mod reads;
mod responder;
mod writes;

use std::sync::Arc;

use hive_metastore as thrift;
use lakelet_core::config::CatalogOptions;
use lakelet_core::metastore::{Metastore, TableRecord};
use lakelet_core::{Error, ErrorKind, Result};

use self::responder::Action;

pub fn build(uri: &str, options: &[(&str, &str)]) -> Result<Arc<dyn Metastore>> {
    let values = [&[("type", "hms"), ("uri", uri)], options].concat();
    let values = values.into_iter().map(|(k, v)| (k.into(), v.into()));
    CatalogOptions::new("hms", values.collect(), None)?.build_metastore()
}

fn connect(uri: &str) -> Arc<dyn Metastore> {
    build(uri, &[]).unwrap()
}

#[track_caller]
pub fn assert_error(error: &Error, kind: ErrorKind, parts: &[&str]) {
    assert_eq!(error.kind(), kind, "{error}");
    for part in parts {
        assert!(error.to_string().contains(part), "no {part:?} in: {error}");
    }
}

/// `db.t`, as a client has it.
fn table() -> TableRecord {
    let mut table = TableRecord::default();
    (table.database, table.name) = ("db".into(), "t".into());
    table
}

/// `db.t`, as a server has it.
fn stored_table() -> thrift::Table {
    thrift::Table {
        owner: Some("ana".into()),
        parameters: Some([("version".into(), "0".into())].into()),
        ..Default::default()
    }
}

fn table_reply(table: thrift::Table) -> Action {
    let result = thrift::GetTableResult { table };
    Action::reply(thrift::ThriftHiveMetastoreGetTableReqResultSend::Ok(result))
}

fn databases_reply() -> Action {
    let names = vec!["db".into()];
    Action::reply(thrift::ThriftHiveMetastoreGetAllDatabasesResultSend::Ok(
        names,
    ))
}
