//! COPY TO: one file, which appears whole or not at all.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::Path;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::FieldRef;
use datafusion::arrow::datatypes::UInt64Type;
use datafusion::datasource::file_format::format_as_file_type;
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::sql::parser::{CopyToSource, Statement};
use datafusion::sql::sqlparser::ast;
use lakelet_core::storage::Location;
use lakelet_core::{Context, Error, Result};
use lakelet_dialects::foreign::Dialect;

use super::query::Query;
use super::{counted, quoted, refusal};
use crate::rows::Rows;
use crate::scope::Scope;

#[derive(Debug)]
pub(crate) struct CopyTo {
    query: Query,
    target: Location,
    format: &'static str,
    options: HashMap<String, String>,
}

impl CopyTo {
    pub(super) fn parse(sql: &str, dialect: Option<Dialect>) -> Result<Self> {
        let (statement, names) = Query::parse_statement(sql, dialect)?;
        let Statement::CopyTo(copy) = statement else {
            return Err(refusal("this form of COPY"));
        };
        if !copy.partitioned_by.is_empty() || copy.target.ends_with('/') {
            return Err(refusal("COPY TO a folder of files").with_help("name one file"));
        }
        let source = match copy.source {
            CopyToSource::Query(query) => Statement::Statement(ast::Statement::Query(query).into()),
            CopyToSource::Relation(table) => {
                Query::parse_statement(&format!("SELECT * FROM {table}"), dialect)?.0
            }
        };
        let query = Query::new(source, names, dialect)?;

        let extension = Path::new(&copy.target).extension().and_then(OsStr::to_str);
        let named = copy.stored_as.as_deref().or(extension);
        let named = named.unwrap_or_default().to_lowercase();
        let mut options = HashMap::from([("single_file_output".to_owned(), "true".to_owned())]);
        let format = match named.as_str() {
            "parquet" => "parquet",
            "arrow" => "arrow",
            "json" | "jsonl" | "ndjson" => "json",
            "csv" => "csv",
            "tsv" => {
                options.insert("format.delimiter".into(), "\t".into());
                "csv"
            }
            _ => {
                return Err(Error::unsupported(format!("cannot tell what kind of file to write to '{}'", copy.target))
                    .with_help("end its name in .parquet, .csv, .tsv, .json or .arrow, or add STORED AS with one of those"));
            }
        };
        for (key, value) in copy.options {
            let key = key.strip_prefix("format.").unwrap_or(&key);
            let text = value.clone().into_string().unwrap_or(value.to_string());
            options.insert(format!("format.{key}"), text);
        }
        Ok(Self {
            query,
            target: Location::from_user(&copy.target)?,
            format,
            options,
        })
    }

    pub(super) async fn run(self, scope: Scope) -> Result<()> {
        let target = self.target.clone();
        let notices = scope.notices.clone();
        let written = self.write(scope).await;
        let rows = written.context(|| format!("cannot write {target}"))?;
        notices.report(format!("{} written to {target}", counted(rows, "row")));
        Ok(())
    }

    async fn write(self, scope: Scope) -> Result<u64> {
        let mut query = self.query.plan(&scope).await?;
        let fields = query.schema().fields().clone();
        if self.format == "csv" && fields.iter().any(|field| field.data_type().is_nested()) {
            let cell = |(position, field): (usize, &FieldRef)| {
                let as_text = if field.data_type().is_nested() {
                    "to_json"
                } else {
                    ""
                };
                format!("{as_text}(c{position}) AS {}", quoted(field.name()))
            };
            let cells = Vec::from_iter(fields.iter().enumerate().map(cell)).join(", ");
            query = Query::over(query, &format!("SELECT {cells} FROM given"), &scope).await?;
        }
        let storage = scope.storage.clone();
        storage.store(&self.target)?;
        let path = self.target.local_path();

        // DataFusion closes its file even when the query fails, so it writes where no reader looks.
        // The folder goes when this is dropped, also if the statement is cancelled.
        let folder = match &path {
            Some(path) => (path.parent().filter(|_| !path.is_dir()).map(Path::to_owned))
                .ok_or_else(|| Error::invalid("it is a folder"))?,
            None => scope.engine.spill_dir(),
        };
        tokio::fs::create_dir_all(&folder).await?;
        let staging = tempfile::Builder::new()
            .prefix(".lakelet-")
            .tempdir_in(std::path::absolute(folder)?)?;
        let staged = staging.path().join("file");
        let url = url::Url::from_file_path(&staged)
            .map_err(|()| Error::invalid("its path is not absolute"))?;
        let format = scope.datafusion.get_file_format_factory(self.format);
        let format = format_as_file_type(format.ok_or_else(|| refusal(self.format))?);
        let copy = LogicalPlanBuilder::copy_to(query, url.into(), format, self.options, vec![])?;
        let counts = Rows::of_plan(scope, copy.build()?).collect().await?;

        match path {
            Some(path) => {
                tokio::fs::File::open(&staged).await?.sync_all().await?;
                tokio::fs::rename(&staged, &path).await?;
            }
            None => storage.upload(&staged, &self.target).await?,
        }
        let counts = counts
            .iter()
            .filter_map(|batch| batch.column(0).as_primitive_opt::<UInt64Type>());
        Ok(counts.flat_map(|counts| counts.values()).sum())
    }
}
