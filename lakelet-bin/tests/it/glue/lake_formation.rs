//! What Lake Formation shows only in part is neither read nor dropped.

use serde_json::{Value, json};

use super::double::{ACCOUNT, Double};
use super::{lake_on, text_files};
use crate::lake::Lake;

fn people(lake: &Lake, columns: &[&str]) -> Value {
    let mut storage = text_files(lake, "people");
    let columns = columns
        .iter()
        .map(|name| json!({"Name": name, "Type": "string"}));
    storage["Columns"] = columns.collect();
    json!({
        "Name": "people", "DatabaseName": "db", "CatalogId": ACCOUNT,
        "IsRegisteredWithLakeFormation": true, "StorageDescriptor": storage,
    })
}

#[tokio::test]
async fn a_governed_table_is_read_only_if_all_of_it_is_granted() {
    let double = Double::start();
    let lake = lake_on(&double).await;
    lake.write("people/data", "ana\u{1}123\u{1}Oslo\n");
    let all = ["name", "ssn", "city"];
    let grant = |shown: &[&str], filters: Option<Value>| {
        let grant = filters.map(|mut grant| {
            grant["Table"] = people(&lake, &all);
            grant["AuthorizedColumns"] = shown.into();
            grant
        });
        let mut state = double.state();
        let table = state.own().add_table("db", people(&lake, shown));
        table.replace(people(&lake, shown));
        table.grant = grant;
    };
    let cell =
        |filter| json!({"CellFilters": [{"ColumnName": "ssn", "RowFilterExpression": filter}]});
    let link = json!({"Name": "linked", "TargetTable": {"DatabaseName": "db", "Name": "people"}});
    double.state().own().add_table("db", link);

    for (shown, filters, expected) in [
        (
            &["name", "city"][..],
            Some(json!({})),
            "hides some of its columns",
        ),
        (
            &all,
            Some(json!({"RowFilter": "name = 'bo'"})),
            "hides some of its rows",
        ),
        (&all, Some(cell("name = 'bo'")), "hides some of its rows"),
        (
            &all,
            Some(json!({"Permissions": ["DESCRIBE"]})),
            "hides some of its rows",
        ),
        (&all, None, "cannot find out what Lake Formation grants"),
    ] {
        grant(shown, filters);
        for statement in [
            "SELECT city FROM people",
            "SELECT city FROM linked",
            "INSERT OVERWRITE people SELECT * FROM people",
        ] {
            let error = lake.error(statement).await;
            assert!(error.contains(expected), "{error}");
        }
        assert_eq!(lake.rows("SHOW TABLES EXTENDED").await.len(), 2);
    }
    grant(&all, Some(cell("TRUE")));
    assert_eq!(lake.rows("SELECT city FROM people").await, ["Oslo"]);
}

#[tokio::test]
async fn a_schema_that_may_have_hidden_tables_is_dropped_only_with_cascade() {
    let double = Double::start();
    let lake = lake_on(&double).await;
    let open_to_iam = json!([{
        "Principal": {"DataLakePrincipalIdentifier": "IAM_ALLOWED_PRINCIPALS"},
        "Permissions": ["ALL"],
    }]);
    for (name, defaults) in [("governed", json!([])), ("plain", open_to_iam)] {
        let record = json!({"Name": name, "CreateTableDefaultPermissions": defaults});
        double.state().own().add_database(record);
    }
    let error = lake.error("DROP SCHEMA governed").await;
    assert!(error.contains("add CASCADE"), "{error}");
    assert!(double.bodies("DeleteDatabase").is_empty());

    lake.rows("DROP SCHEMA plain; DROP SCHEMA governed CASCADE; DROP SCHEMA IF EXISTS governed")
        .await;
    assert_eq!(double.bodies("DeleteDatabase").len(), 2);
}
