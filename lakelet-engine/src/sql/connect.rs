//! ATTACH, DETACH and USE.

use std::collections::BTreeMap;
use std::sync::Arc;

use lakelet_core::config::CatalogOptions;
use lakelet_core::{Context, Error, Result};

use super::cursor::Cursor;
use super::lexer::Kind;
use crate::catalog::{Catalog, SchemaName};
use crate::scope::{Scope, SharedScope};

#[derive(Debug)]
pub(crate) enum Connect {
    Attach {
        name: String,
        options: BTreeMap<String, String>,
        if_not_exists: bool,
    },
    Detach {
        name: String,
        if_exists: bool,
    },
    /// `[catalog.]schema`, or a catalog.
    Use(Vec<String>),
    UseCatalog(String),
}

impl Connect {
    pub(super) fn parse(cursor: &mut Cursor<'_>) -> Result<Self> {
        if cursor.take_any(&["attach database", "attach"]) {
            return parse_attach(cursor);
        }
        if cursor.take("detach") {
            let if_exists = cursor.take_any(&["database if exists", "if exists"]);
            let name = cursor.name()?.to_lowercase();
            return Ok(Self::Detach { name, if_exists });
        }
        cursor.expect("use")?;
        let has_keyword = matches!(cursor.kind_at(1), Some(Kind::Word | Kind::QuotedName));
        if has_keyword && cursor.take("catalog") {
            return Ok(Self::UseCatalog(cursor.name()?.to_lowercase()));
        }
        if has_keyword {
            cursor.take_any(&["schema", "database"]);
        }
        Ok(Self::Use(cursor.dotted_name()?))
    }

    pub(super) async fn run(self, session: &SharedScope, scope: &Scope) -> Result<()> {
        match self {
            Self::Attach {
                name,
                if_not_exists: true,
                ..
            } if scope.catalogs.contains_key(&name) => {}
            Self::Attach { name, .. } if scope.catalogs.contains_key(&name) => {
                let error = Error::already_exists(format!("catalog {name} already exists"));
                return Err(error.with_help("DETACH it, or choose another name"));
            }
            Self::Attach { name, options, .. } => {
                let config = scope.engine.config();
                let catalog = CatalogOptions::new(&name, options, config.data_dir.clone())
                    .and_then(|options| Catalog::new(&options, config))
                    .context(|| format!("cannot attach {name}"))?;
                session.update(|scope| scope.catalogs.insert(name, Arc::new(catalog)));
            }
            Self::Detach { name, if_exists } => {
                if !if_exists {
                    scope.catalog(Some(&name))?;
                }
                session.update(|scope| {
                    scope.catalogs.remove(&name);
                    if scope.current_catalog == Some(name) {
                        scope.enter_default_catalog();
                    }
                });
            }
            Self::Use(parts) => {
                let schema = schema_or_catalog(scope, &parts).await?;
                session.update(|scope| scope.enter(&schema));
            }
            Self::UseCatalog(name) => {
                let catalog = scope.catalog(Some(&name))?;
                session.update(|scope| scope.enter(&catalog.schema(&catalog.default_schema)));
            }
        }
        Ok(())
    }
}

/// A bare name is a schema of the current catalog first, and then a catalog with its default schema.
pub(super) async fn schema_or_catalog(scope: &Scope, parts: &[String]) -> Result<SchemaName> {
    let as_schema = async {
        let schema = scope.schema(parts)?;
        schema.require().await.map(|()| schema)
    };
    let as_catalog = match parts {
        [name] => scope.catalogs.get(name),
        _ => None,
    };
    // Whatever the error: a user must be able to leave a catalog that is down.
    let default_schema = as_catalog.map(|catalog| catalog.schema(&catalog.default_schema));
    as_schema.await.or_else(|error| default_schema.ok_or(error))
}

fn parse_attach(cursor: &mut Cursor<'_>) -> Result<Connect> {
    let if_not_exists = cursor.take("if not exists");
    let uri = cursor.text()?;
    cursor.expect("as")?;
    let name = cursor.name()?.to_lowercase();
    let mut options = BTreeMap::new();
    if !uri.is_empty() {
        options.insert("uri".to_owned(), uri);
    }
    if !cursor.at_end() {
        cursor.keep_tokens_out_of_errors();
        options.extend(cursor.list(option)?);
    }
    if !options.contains_key("type") {
        let error = Error::invalid("ATTACH needs a TYPE");
        return Err(error.with_help("ATTACH 'uri' AS name (TYPE type)"));
    }
    Ok(Connect::Attach {
        name,
        options,
        if_not_exists,
    })
}

/// `KEY value`, `KEY ['a', 'b']`, or a bare `KEY` for true.
pub(super) fn option(cursor: &mut Cursor<'_>) -> Result<(String, String)> {
    let key = cursor.name()?.to_lowercase();
    cursor.take_sign('=');
    let value = match cursor.kind_at(0) {
        Some(Kind::Sign(',' | ')')) => "true".to_owned(),
        Some(Kind::Sign('[')) => cursor.list_between('[', ']', Cursor::text)?.join(","),
        _ => cursor.option_word()?,
    };
    Ok((key, value))
}
