//! Implements [`Metastore`] and [`MetadataKeeper`] with the catalog's calls.

use std::sync::Arc;

use async_trait::async_trait;
use http::{Method, StatusCode};
use lakelet_core::config::CatalogOptions;
use lakelet_core::format::writable;
use lakelet_core::metastore::{
    DatabaseRecord, MetadataKeeper, Metastore, SwapOutcome, TableRecord,
};
use lakelet_core::storage::Location;
use lakelet_core::{Error, ErrorKind, Result};
use serde_json::{Value, json};

use crate::answer::Answer;
use crate::client::Client;
use crate::names::{Names, Spelled, unless_denied, unless_lacking};
use crate::options::{Identity, RestOptions};
use crate::records::{self, METADATA_LOCATION, OTHER_FOLDERS};
use crate::vending::TableLender;
use crate::views;

#[derive(Debug)]
pub(crate) struct RestMetastore {
    client: Arc<Client>,
    names: Names,
}

impl RestMetastore {
    pub(crate) fn build(options: &CatalogOptions) -> Result<Arc<dyn Metastore>> {
        let client = Arc::new(Client::new(RestOptions::new(options)?));
        Ok(Arc::new(Self {
            names: Names::new(Arc::clone(&client)),
            client,
        }))
    }

    /// For a name whose record has just been looked for.
    async fn spelled(&self, database: &str, name: &str) -> Result<Spelled> {
        let found = self.names.table(database, name).await?;
        found.ok_or_else(|| {
            Error::not_found(format!(
                "the catalog cannot have a table `{database}.{name}`"
            ))
        })
    }

    async fn load(
        &self,
        database: &str,
        name: &str,
        spelled: &Spelled,
    ) -> Result<Option<TableRecord>> {
        if let Some(answer) = self.client.get(&spelled.path("tables")).await?.found()? {
            return self
                .record_of(database, name, spelled, &answer, None)
                .await
                .map(Some);
        }
        if !self.names.may_have_views().await? {
            return Ok(None);
        }
        let answer = unless_lacking(
            self.client
                .get(&spelled.path("views"))
                .await
                .and_then(Answer::found),
        )?;
        answer
            .map(|answer| records::view(database, name, &answer))
            .transpose()
    }

    async fn record_of(
        &self,
        database: &str,
        name: &str,
        spelled: &Spelled,
        answer: &Answer,
        mut staging: Option<Value>,
    ) -> Result<TableRecord> {
        let (mut table, grants) = records::table(database, name, answer)?;
        if let Some(request) = &mut staging {
            request["location"] = table.storage.location.clone().into();
            table.enclosure.is_staged = true;
        }
        let others = OTHER_FOLDERS.iter().filter_map(|key| table.parameter(key));
        let folders = table
            .storage
            .location
            .as_deref()
            .into_iter()
            .chain(others)
            .flat_map(Location::parse)
            .collect();
        let lender = TableLender {
            client: Arc::clone(&self.client),
            table: spelled.clone(),
            folders,
            staging,
        };
        table.enclosure.loan = lender.lend(grants).await?;
        Ok(table)
    }

    async fn post(&self, path: &str, request: &Value) -> Result<Answer> {
        self.client
            .write(Method::POST, path, Some(request))
            .await?
            .success()
    }

    async fn delete(&self, path: &str) -> Result<()> {
        self.client
            .write(Method::DELETE, path, None)
            .await?
            .success()
            .map(drop)
    }

    /// The table's own properties are the only place for it.
    async fn set_writable(&self, table: &TableRecord) -> Result<SwapOutcome> {
        let updates =
            json!({writable::PARAMETER: writable::of(table).unwrap_or_default().to_string()});
        self.commit(table, json!({"requirements": [], "updates": [{"action": "set-properties", "updates": updates}]})).await
    }

    async fn has_moved_on(&self, table: &TableRecord) -> bool {
        let latest = self
            .get_table(&table.database, &table.name)
            .await
            .ok()
            .flatten();
        latest.is_some_and(|latest| {
            latest.parameter(METADATA_LOCATION) != table.parameter(METADATA_LOCATION)
        })
    }
}

#[async_trait]
impl Metastore for RestMetastore {
    async fn list_databases(&self) -> Result<Vec<String>> {
        self.names.list_namespaces(None).await
    }

    async fn get_database(&self, name: &str) -> Result<Option<DatabaseRecord>> {
        let load = |path: String| async move { self.client.get(&path).await?.found() };
        let answer = self.names.in_namespace(name, load).await?;
        answer
            .map(|answer| records::database(name, &answer))
            .transpose()
    }

    async fn list_tables(&self, database: &str) -> Result<Vec<String>> {
        self.names.list_tables(database).await
    }

    async fn get_table(&self, database: &str, name: &str) -> Result<Option<TableRecord>> {
        let tried = self.names.table(database, name).await.unwrap_or_default();
        if let Some(spelled) = &tried
            && let Some(found) = self.load(database, name, spelled).await?
        {
            return Ok(Some(found));
        }
        unless_denied(self.names.list_tables(database).await)?;
        match self.names.table(database, name).await? {
            Some(spelled) if Some(&spelled) != tried.as_ref() => {
                self.load(database, name, &spelled).await
            }
            _ => Ok(None),
        }
    }

    fn only_format(&self) -> Option<&'static str> {
        Some("iceberg")
    }

    fn keeper(&self) -> Option<&dyn MetadataKeeper> {
        Some(self)
    }

    async fn create_database(&self, database: &DatabaseRecord) -> Result<()> {
        let name = &database.name;
        // In another case too.
        if unless_denied(self.get_database(name).await)?.is_some() {
            return Err(Error::already_exists(format!(
                "schema `{name}` already exists"
            )));
        }
        let (parent, own) = name.rsplit_once('.').unwrap_or(("", name));
        let levels = self
            .names
            .namespace(parent)
            .await?
            .map(|(levels, _)| levels);
        if self.names.namespace(name).await?.is_none() {
            return Err(Error::invalid(format!("`{name}` cannot name a namespace")));
        }
        let levels = [levels.unwrap_or_default(), vec![own.to_owned()]].concat();
        self.post(
            "namespaces",
            &json!({"namespace": levels, "properties": records::properties_of(database)}),
        )
        .await
        .map(drop)
    }

    async fn drop_database(&self, name: &str) -> Result<()> {
        let delete = |path: String| async move {
            self.client
                .write(Method::DELETE, &path, None)
                .await?
                .found()
        };
        match self.names.in_namespace(name, delete).await {
            Ok(None) => Err(Error::not_found(format!("schema `{name}` does not exist"))),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                Err(Error::invalid(error.summary()))
            }
            outcome => outcome.map(drop),
        }
    }

    /// Creates a view, or registers a table that exists.
    async fn create_table(&self, table: &TableRecord) -> Result<()> {
        if table.kind.is_view() {
            if !self.names.may_have_views().await? {
                return Err(Error::unsupported("its catalog holds no views"));
            }
            let spelled = self.spelled(&table.database, &table.name).await?;
            return self
                .post(
                    &spelled.beside("views"),
                    &views::creation(table, &spelled.name)?,
                )
                .await
                .map(drop);
        }
        let Some(file) = table
            .parameter(METADATA_LOCATION)
            .filter(|_| writable::of(table) == Some(true))
        else {
            return Err(Error::unsupported(
                "a REST catalog takes a table over, and cannot hold one only for reading",
            )
            .with_help("if no other catalog will commit to it again, add `writable = true`"));
        };
        let spelled = self.spelled(&table.database, &table.name).await?;
        self.post(
            &spelled.beside("register"),
            &json!({"name": spelled.name, "metadata-location": file}),
        )
        .await?;
        // By this mark VACUUM knows that the table came from elsewhere.
        match self.set_writable(table).await? {
            SwapOutcome::Unknown(error) => Err(error),
            _ => Ok(()),
        }
    }

    async fn drop_table(&self, database: &str, name: &str) -> Result<()> {
        let spelled = self.spelled(database, name).await?;
        let dropped = self
            .delete(&format!(
                "{}?purgeRequested={}",
                spelled.path("tables"),
                self.always_purges()
            ))
            .await;
        match dropped {
            Err(error)
                if error.kind() == ErrorKind::NotFound && self.names.may_have_views().await? =>
            {
                self.delete(&spelled.path("views")).await.map_err(|_| error)
            }
            dropped => dropped,
        }
    }

    /// Of a record's parameters, only `writable` can be changed.
    async fn swap_table(&self, table: &TableRecord, _: &str, _: &str) -> Result<SwapOutcome> {
        self.set_writable(table).await
    }

    /// Only a view's record is ever replaced here.
    async fn replace_table(&self, old: &TableRecord, new: &TableRecord) -> Result<SwapOutcome> {
        if !old.kind.is_view() {
            return Err(Error::unsupported(
                "a REST catalog does not replace a table's record",
            ));
        }
        let path = self.spelled(&old.database, &old.name).await?.path("views");
        let loaded = self.client.get(&path).await?.success()?.json()?;
        self.post(&path, &views::replacement(new, &loaded)?)
            .await
            .map(|_| SwapOutcome::Applied)
    }

    async fn rename_table(&self, table: &TableRecord, database: &str, name: &str) -> Result<()> {
        let (old, new) = (
            self.spelled(&table.database, &table.name).await?,
            self.spelled(database, name).await?,
        );
        let request = json!({"source": old.identifier(), "destination": new.identifier()});
        match self.post("tables/rename", &request).await {
            // What it lacks may be the call itself.
            Err(error)
                if error.kind() == ErrorKind::NotFound
                    && self
                        .get_table(&table.database, &table.name)
                        .await?
                        .is_some()
                    && self.get_database(database).await?.is_some() =>
            {
                Err(Error::unsupported(error.summary()).context("its catalog renames no tables"))
            }
            renamed => renamed.map(drop),
        }
    }
}

#[async_trait]
impl MetadataKeeper for RestMetastore {
    async fn create(
        &self,
        database: &str,
        name: &str,
        mut request: Value,
        stages: bool,
    ) -> Result<TableRecord> {
        let spelled = self.spelled(database, name).await?;
        let path = spelled.beside("tables");
        request["name"] = spelled.name.as_str().into();
        if stages {
            request["stage-create"] = true.into();
            match self.post(&path, &request).await {
                Ok(answer) => {
                    return self
                        .record_of(database, name, &spelled, &answer, Some(request))
                        .await;
                }
                // As those of AWS do. A request that is wrong is refused again.
                Err(error)
                    if matches!(error.kind(), ErrorKind::Invalid | ErrorKind::Unsupported) => {}
                Err(error) if error.kind() == ErrorKind::UnknownOutcome => {
                    return Err(Error::unavailable(error.summary()));
                }
                Err(error) => return Err(error),
            }
        }
        request["stage-create"] = false.into();
        let answer = self.post(&path, &request).await?;
        self.record_of(database, name, &spelled, &answer, None)
            .await
    }

    async fn commit(&self, table: &TableRecord, mut request: Value) -> Result<SwapOutcome> {
        let spelled = self.spelled(&table.database, &table.name).await?;
        request["identifier"] = spelled.identifier();
        let answer = match self
            .client
            .write(Method::POST, &spelled.path("tables"), Some(&request))
            .await
        {
            Err(error) if error.kind() == ErrorKind::UnknownOutcome => {
                return Ok(SwapOutcome::Unknown(error));
            }
            answer => answer?,
        };
        match answer.status {
            status if status.is_success() => Ok(SwapOutcome::Applied),
            StatusCode::CONFLICT => Ok(SwapOutcome::Conflict),
            // Java refuses so a sequence number that a commit to another branch has taken.
            StatusCode::BAD_REQUEST if self.has_moved_on(table).await => Ok(SwapOutcome::Conflict),
            _ => Err(answer.refusal()),
        }
    }

    async fn purge(&self, database: &str, name: &str) -> Result<()> {
        self.delete(&format!(
            "{}?purgeRequested=true",
            self.spelled(database, name).await?.path("tables")
        ))
        .await
    }

    fn always_purges(&self) -> bool {
        matches!(&self.client.options.identity, Identity::Aws { service, .. } if service == "s3tables")
    }
}
