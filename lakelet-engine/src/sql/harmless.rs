//! Statements that ready other engines for what Lakelet has built in. Each only gives a notice.

use lakelet_core::plugin::MetastorePlugin;
use lakelet_core::scan::FileType;
use lakelet_core::{Error, Result};

use super::cursor::Cursor;
use super::refusal;
use crate::scope::Scope;

/// Extensions of DuckDB whose work needs no plugin.
const IN_CORE: [&str; 4] = ["aws", "httpfs", "json", "parquet"];

#[derive(Debug)]
pub(crate) enum Harmless {
    /// INSTALL or LOAD.
    Extension(String),
    AddJar,
}

impl Harmless {
    pub(super) fn parse(cursor: &mut Cursor<'_>) -> Result<Self> {
        if cursor.take_any(&["add jar", "add jars"]) {
            cursor.take_rest();
            return Ok(Self::AddJar);
        }
        if cursor.take("load data") {
            return Err(refusal("LOAD DATA"));
        }
        cursor.take_any(&["force install", "install", "load"]);
        let name = cursor.option_word()?.to_lowercase();
        if cursor.take("from") {
            cursor.option_word()?;
        }
        Ok(Self::Extension(name))
    }

    pub(super) fn run(self, scope: &Scope) -> Result<()> {
        scope.notices.push(match self {
            Self::AddJar => "ADD JAR does nothing: Lakelet needs no jars".to_owned(),
            Self::Extension(name) if built_in(scope).any(|known| known == name) => {
                format!("{name} is built in")
            }
            Self::Extension(name) => {
                let known = Vec::from_iter(built_in(scope)).join(", ");
                let problem = format!("`{name}` is not built in, and Lakelet loads no extensions");
                let help = format!("this build has: {known}");
                return Err(Error::unsupported(problem).with_help(help));
            }
        });
        Ok(())
    }
}

fn built_in(scope: &Scope) -> impl Iterator<Item = &'static str> {
    let names = |plugin: &MetastorePlugin| plugin.aliases().iter().copied().chain([plugin.name()]);
    let metastores = scope.plugins().metastores().flat_map(names);
    let formats = scope.plugins().formats().map(|plugin| plugin.name());
    let avro = FileType::Avro.reader().is_ok().then_some("avro");
    metastores.chain(formats).chain(IN_CORE).chain(avro)
}
