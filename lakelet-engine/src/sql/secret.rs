//! CREATE SECRET and DROP SECRET, which last for one session.

use std::collections::BTreeMap;

use lakelet_core::storage::Secret;
use lakelet_core::{Context, Error, Result};

use super::connect::option;
use super::cursor::Cursor;
use super::lexer::Kind;
use super::refusal;
use crate::scope::Scope;

#[derive(Debug)]
pub(crate) enum SecretChange {
    Create {
        secret: Box<Secret>,
        if_exists: IfExists,
    },
    Drop {
        name: String,
        if_exists: bool,
    },
}

#[derive(Debug)]
pub(crate) enum IfExists {
    Fail,
    Replace,
    Keep,
}

impl SecretChange {
    /// Whether the statement is one of these.
    pub(super) fn starts(cursor: &Cursor<'_>) -> bool {
        let modifiers = ["or", "replace", "temporary", "temp", "persistent"];
        let mut words = (1..5).map(|ahead| cursor.word_at(ahead));
        matches!(cursor.word_at(0).as_str(), "create" | "drop")
            && (words.find(|word| !modifiers.contains(&word.as_str())))
                .is_some_and(|word| word == "secret")
    }

    pub(super) fn parse(cursor: &mut Cursor<'_>) -> Result<Self> {
        cursor.keep_tokens_out_of_errors();
        let drops = cursor.take("drop");
        let replaces = !drops && cursor.take("create or replace");
        cursor.take("create");
        if cursor.take("persistent") {
            return Err(refusal("PERSISTENT SECRET")
                .with_help("put it in a [secrets.NAME] section of the config file"));
        }
        cursor.take_any(&["temporary", "temp"]);
        cursor.expect("secret")?;
        if drops {
            let if_exists = cursor.take("if exists");
            let name = cursor.name()?.to_lowercase();
            return Ok(Self::Drop { name, if_exists });
        }

        let if_exists = if replaces {
            IfExists::Replace
        } else if cursor.take("if not exists") {
            IfExists::Keep
        } else {
            IfExists::Fail
        };
        let is_named = cursor.kind_at(0) != Some(Kind::Sign('('));
        let name = is_named.then(|| cursor.name()).transpose()?;
        let options = BTreeMap::from_iter(cursor.list(option)?);
        let name = name.as_deref().unwrap_or_else(|| default_name(&options));
        let name = name.to_lowercase();
        let secret =
            Secret::new(&name, &options).context(|| format!("cannot create secret {name}"));
        Ok(Self::Create {
            secret: Box::new(secret?),
            if_exists,
        })
    }

    pub(super) fn run(self, scope: &mut Scope) -> Result<()> {
        let mut secrets = scope.storage.secrets().to_vec();
        let names = || secrets.iter().map(|secret| secret.name.as_deref());
        let position = |name: Option<&str>| names().position(|known| known == name);
        match self {
            Self::Create { secret, if_exists } => {
                match (position(secret.name.as_deref()), if_exists) {
                    (None, _) => {}
                    (Some(old), IfExists::Replace) => drop(secrets.remove(old)),
                    (Some(_), IfExists::Keep) => return Ok(()),
                    (Some(_), IfExists::Fail) => {
                        return Err(Error::already_exists(format!("{secret} already exists"))
                            .with_help("use CREATE OR REPLACE SECRET"));
                    }
                }
                secrets.push(*secret);
            }
            Self::Drop { name, if_exists } => match position(Some(&name)) {
                Some(old) => drop(secrets.remove(old)),
                None if if_exists => return Ok(()),
                None => {
                    let error = Error::not_found(format!("secret `{name}` does not exist"));
                    return Err(error.suggesting(&name, names().flatten()));
                }
            },
        }
        scope.storage = scope.storage.with_secrets(secrets);
        Ok(())
    }
}

/// What DuckDB calls a secret that is given no name.
fn default_name(options: &BTreeMap<String, String>) -> &'static str {
    let kind = options.get("type").map(|name| name.to_lowercase());
    match kind.as_deref() {
        Some("gcs") => "__default_gcs",
        Some("azure") => "__default_azure",
        _ => "__default_s3",
    }
}
