//! Finds what a name in lower case stands for. A catalog's names keep their case, and its namespaces nest.
//!
//! A name is first tried as it is, so that the usual one costs no call. Listings teach the other spellings.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use lakelet_core::{Error, ErrorKind, Result};
use parking_lot::Mutex;

use crate::answer::Answer;
use crate::client::{Client, escaped};

const CONCURRENT_LISTINGS: usize = 8;
const MAX_DEPTH: usize = 32;

/// The levels of a namespace.
pub(crate) type Levels = Vec<String>;

/// A table or a view, as the catalog spells it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Spelled {
    pub(crate) namespace: Levels,
    pub(crate) name: String,
    namespace_path: String,
}

impl Spelled {
    /// `kind` is `tables` or `views`.
    pub(crate) fn path(&self, kind: &str) -> String {
        format!("{}/{}", self.beside(kind), escaped(&self.name))
    }

    /// The path of one of its namespace's calls.
    pub(crate) fn beside(&self, call: &str) -> String {
        format!("{}/{call}", self.namespace_path)
    }

    pub(crate) fn identifier(&self) -> serde_json::Value {
        serde_json::json!({"namespace": self.namespace, "name": self.name})
    }
}

#[derive(Debug)]
pub(crate) struct Names {
    client: Arc<Client>,
    namespaces: Mutex<HashMap<String, BTreeSet<Levels>>>,
    /// By schema, then by name.
    tables: Mutex<HashMap<String, Spellings>>,
}

type Spellings = BTreeMap<String, BTreeSet<String>>;

impl Names {
    pub(crate) fn new(client: Arc<Client>) -> Self {
        Self {
            client,
            namespaces: Mutex::default(),
            tables: Mutex::default(),
        }
    }

    /// As far as is known, with its path. `None` if no namespace can have that name.
    pub(crate) async fn namespace(&self, schema: &str) -> Result<Option<(Levels, String)>> {
        let plain = schema.split('.').map(str::to_owned).collect();
        let levels = chosen(plain, self.namespaces.lock().get(schema))?;
        let separator = &self.client.settings().await?.separator;
        let path = format!("namespaces/{}", escaped(&levels.join(separator)));
        let can_be = levels
            .iter()
            .all(|level| is_addressable(level) && !level.contains(separator));
        Ok(can_be.then_some((levels, path)))
    }

    /// As far as is known. `None` if no table can have that name.
    pub(crate) async fn table(&self, schema: &str, name: &str) -> Result<Option<Spelled>> {
        let name = chosen(
            name.to_owned(),
            self.tables.lock().get(schema).and_then(|all| all.get(name)),
        )?;
        let namespace = self
            .namespace(schema)
            .await?
            .filter(|_| is_addressable(&name));
        Ok(namespace.map(|(namespace, namespace_path)| Spelled {
            namespace,
            name,
            namespace_path,
        }))
    }

    /// Makes a call on the path of a namespace, and again if that turns out to be spelled otherwise.
    pub(crate) async fn in_namespace<T, F>(
        &self,
        schema: &str,
        call: impl Fn(String) -> F,
    ) -> Result<Option<T>>
    where
        F: Future<Output = Result<Option<T>>>,
    {
        let tried = self.namespace(schema).await?.map(|(_, path)| path);
        if let Some(path) = tried.clone()
            && let Some(found) = call(path).await?
        {
            return Ok(Some(found));
        }
        self.namespaces.lock().remove(schema);
        unless_denied(self.list_namespaces(Some(schema)).await)?;
        match self.namespace(schema).await? {
            Some((_, path)) if Some(&path) != tried.as_ref() => call(path).await,
            _ => Ok(None),
        }
    }

    /// All of them, or those on the way to one.
    pub(crate) async fn list_namespaces(&self, wanted: Option<&str>) -> Result<Vec<String>> {
        let mut found = HashMap::<String, BTreeSet<Levels>>::new();
        let mut parents = vec![Levels::new()];
        for _ in 0..MAX_DEPTH {
            let listings = Vec::from_iter(parents.drain(..).map(|parent| self.children(parent)));
            let children: Vec<_> = stream::iter(listings)
                .buffer_unordered(CONCURRENT_LISTINGS)
                .try_concat()
                .await?;
            for child in children {
                let name = child.join(".").to_lowercase();
                let leads_on = wanted.is_none_or(|wanted| wanted.starts_with(&format!("{name}.")));
                if found.entry(name).or_default().insert(child.clone()) && leads_on {
                    parents.push(child);
                }
            }
        }
        let names = found.keys().cloned().collect();
        self.namespaces.lock().extend(found);
        Ok(names)
    }

    /// Its views too.
    pub(crate) async fn list_tables(&self, schema: &str) -> Result<Vec<String>> {
        let list = |path: String| async move {
            let Some(mut all) = self
                .client
                .list(&format!("{path}/tables"), "identifiers")
                .await?
            else {
                return Ok(None);
            };
            if self.may_have_views().await? {
                all.extend(
                    unless_lacking(
                        self.client
                            .list(&format!("{path}/views"), "identifiers")
                            .await,
                    )?
                    .unwrap_or_default(),
                );
            }
            Ok(Some(all))
        };
        let mut found = Spellings::new();
        for identifier in self.in_namespace(schema, list).await?.unwrap_or_default() {
            let name = identifier["name"].as_str().ok_or_else(Answer::garbled)?;
            found
                .entry(name.to_lowercase())
                .or_default()
                .insert(name.to_owned());
        }
        let names = found.keys().cloned().collect();
        found.retain(|name, spellings| !spellings.contains(name));
        self.tables.lock().insert(schema.to_owned(), found);
        Ok(names)
    }

    pub(crate) async fn may_have_views(&self) -> Result<bool> {
        Ok(self.client.settings().await?.offers("/views/{view}") != Some(false))
    }

    async fn children(&self, parent: Levels) -> Result<Vec<Levels>> {
        let listed = if parent.is_empty() {
            self.client.list("namespaces", "namespaces").await?
        } else {
            let path = format!(
                "namespaces?parent={}",
                escaped(&parent.join(&self.client.settings().await?.separator))
            );
            unless_lacking(self.client.list(&path, "namespaces").await)?
        };
        let mut children: Vec<Levels> = serde_json::from_value(listed.unwrap_or_default().into())
            .map_err(|_| Answer::garbled())?;
        // Some servers pass over `parent`.
        children.retain(|child| child.len() > parent.len() && child.starts_with(&parent));
        Ok(children)
    }
}

/// An address has no way to say the others.
fn is_addressable(name: &str) -> bool {
    !matches!(name, "" | "." | "..")
}

fn chosen<T: Clone + Ord + std::fmt::Debug>(
    plain: T,
    spellings: Option<&BTreeSet<T>>,
) -> Result<T> {
    match Vec::from_iter(
        spellings
            .filter(|all| !all.contains(&plain))
            .into_iter()
            .flatten(),
    )
    .as_slice()
    {
        [] => Ok(plain),
        [only] => Ok(T::clone(only)),
        [one, other, ..] => Err(Error::unsupported(format!(
            "the catalog has both {one:?} and {other:?}, which SQL cannot tell apart"
        ))),
    }
}

/// Those who may use a name need not be allowed to list its neighbours.
pub(crate) fn unless_denied<T: Default>(listed: Result<T>) -> Result<T> {
    match listed {
        Err(error) if error.kind() == ErrorKind::Denied => Ok(T::default()),
        listed => listed,
    }
}

/// For views and nested namespaces, which servers refuse in many ways if they have none.
pub(crate) fn unless_lacking<T: Default>(found: Result<T>) -> Result<T> {
    match found {
        Err(error) if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::Invalid) => {
            Ok(T::default())
        }
        found => unless_denied(found),
    }
}
