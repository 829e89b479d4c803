//! Tries each catalog and store, to say what is wrong before a query does.

use futures::future::join_all;
use lakelet_core::storage::{Location, Storage};
use lakelet_core::{Context, Error, Result};

use super::Session;
use crate::catalog::Catalog;
use crate::scope::Scope;

/// One thing that was tried.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HealthCheck {
    /// What it is about, such as `catalog prod` or `secret minio`.
    pub subject: String,
    /// What was tried: `metastore`, `default schema`, `warehouse` or `scope`.
    pub check: &'static str,
    /// What was found, or what is wrong.
    pub outcome: Result<String>,
}

impl Session {
    /// Connects to each catalog and its warehouse, and lists each secret's scope. It changes nothing.
    pub async fn check_health(&self) -> Vec<HealthCheck> {
        let scope = &self.scope();
        let catalogs = scope.catalogs.values();
        let catalogs = catalogs.map(|catalog| check_catalog(catalog, scope));
        let (catalogs, secrets) = futures::join!(join_all(catalogs), check_secrets(&scope.storage));
        catalogs.into_iter().flatten().chain(secrets).collect()
    }
}

async fn check_catalog(catalog: &Catalog, scope: &Scope) -> Vec<HealthCheck> {
    let report = |check, outcome| HealthCheck {
        subject: format!("catalog {}", catalog.name),
        check,
        outcome,
    };
    let schemas = match catalog.schema_names().await {
        Ok(schemas) => schemas,
        Err(error) => return vec![report("metastore", Err(error))],
    };
    let schema = if scope.current_catalog.as_ref() == Some(&catalog.name) {
        &scope.current_schema
    } else {
        &catalog.default_schema
    };
    let has_schema = if schemas.contains(schema) {
        Ok(schema.clone())
    } else if schema == Catalog::DEFAULT_SCHEMA {
        // Glue need not have it, and nobody asked for it.
        Ok(format!("there is no schema {schema}"))
    } else {
        Err(Error::not_found(format!("schema {schema} does not exist"))
            .suggesting(schema, &schemas))
    };
    let warehouse = async {
        if catalog.metastore.keeper().is_some() {
            return Ok("the catalog places its tables".to_owned());
        }
        match catalog.warehouse(schema).await? {
            Some(folder) => check_folder(&scope.storage, &Location::from_user(&folder)?).await,
            None => Ok("none is set".to_owned()),
        }
    };
    vec![
        report("metastore", Ok(format!("schemas: {}", schemas.len()))),
        report("default schema", has_schema),
        report("warehouse", warehouse.await),
    ]
}

/// A secret without a scope names no bucket to try it on.
async fn check_secrets(storage: &Storage) -> Vec<HealthCheck> {
    let scopes = storage.secrets().iter().flat_map(|secret| {
        let buckets = (secret.scopes.iter()).filter(|scope| !scope.store_key().1.is_empty());
        buckets.map(move |scope| async move {
            HealthCheck {
                subject: format!("secret {}", secret.name.as_deref().unwrap_or_default()),
                check: "scope",
                outcome: check_folder(&storage.with_secrets(vec![secret.clone()]), scope).await,
            }
        })
    });
    join_all(Vec::from_iter(scopes)).await
}

async fn check_folder(storage: &Storage, folder: &Location) -> Result<String> {
    let store = storage.store(folder)?;
    let listing = store.list_with_delimiter(Some(folder.path())).await;
    let listing = listing.context(|| format!("cannot list folder {folder}"))?;
    if listing.objects.is_empty() && listing.common_prefixes.is_empty() {
        return Ok(format!("{folder} is empty, or does not exist yet"));
    }
    Ok(format!("{folder} can be listed"))
}
