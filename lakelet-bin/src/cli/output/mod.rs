//! Where results go, and in what format. Every format is written batch by batch.

mod columnar;
mod delimited;
mod destination;
mod fitted;
mod json;
mod table;
mod values;
mod vertical;
mod workbook;

use std::collections::HashSet;
use std::path::Path;

use clap::ValueEnum;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use lakelet_core::storage::Location;
use lakelet_core::{Error, Result};

use self::destination::Destination;
pub(super) use self::destination::discard_staged_files;
use super::{Outcome, Stop, say};

/// The formats that `--format` names.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(super) enum TextFormat {
    Table,
    Csv,
    Tsv,
    Json,
    Jsonl,
    Markdown,
    Vertical,
}

#[derive(Clone, Copy)]
enum Format {
    Text(TextFormat),
    /// The shell's table, which is shortened to suit the terminal.
    Fitted,
    Parquet,
    Arrow,
    Workbook,
}

impl Format {
    fn choose(path: Option<&Path>, flag: Option<TextFormat>) -> Result<Self> {
        let extension = path.and_then(Path::extension).unwrap_or_default();
        let extension = extension.to_string_lossy().to_lowercase();
        Ok(Self::Text(match (extension.as_str(), flag) {
            ("parquet", _) => return Ok(Self::Parquet),
            ("arrow", _) => return Ok(Self::Arrow),
            ("xlsx", _) => return Ok(Self::Workbook),
            (_, Some(format)) => format,
            ("" | "txt", None) => TextFormat::Table,
            ("md", None) => TextFormat::Markdown,
            ("ndjson", None) => TextFormat::Jsonl,
            (name, None) => TextFormat::from_str(name, true).map_err(|_| {
                Error::config(format!("no format has the extension .{name}")).with_help(
                    "use .csv, .tsv, .json, .jsonl, .md, .txt, .xlsx, .parquet or .arrow, or add --format",
                )
            })?,
        }))
    }

    fn encoder(
        self,
        schema: &Schema,
        fitted_rows: usize,
        has_header: bool,
    ) -> Result<Box<dyn Encoder>> {
        Ok(match self {
            Self::Text(TextFormat::Table) => Box::new(table::Table::boxed_in(schema)),
            Self::Text(TextFormat::Markdown) => Box::new(table::Table::markdown(schema)),
            Self::Text(TextFormat::Csv) => {
                Box::new(delimited::Delimited::new(schema, b',', has_header))
            }
            Self::Text(TextFormat::Tsv) => {
                Box::new(delimited::Delimited::new(schema, b'\t', has_header))
            }
            Self::Text(TextFormat::Json) => Box::new(json::Json::array(schema)),
            Self::Text(TextFormat::Jsonl) => Box::new(json::Json::lines(schema)),
            Self::Fitted => {
                let (_, width) = console::Term::stdout().size();
                Box::new(fitted::Fitted::new(schema, width.into(), fitted_rows))
            }
            Self::Text(TextFormat::Vertical) => Box::new(vertical::Vertical::new(schema)),
            Self::Workbook => Box::new(workbook::Sheet::new(schema, has_header)?),
            Self::Parquet => Box::new(columnar::Parquet::new(schema)?),
            Self::Arrow => Box::new(columnar::Arrow::new(schema)?),
        })
    }

    /// What goes between two results, if a file of this format can hold two.
    fn separator(self) -> Option<&'static str> {
        match self {
            Self::Text(TextFormat::Table | TextFormat::Markdown | TextFormat::Vertical) => {
                Some("\n")
            }
            Self::Text(TextFormat::Jsonl) => Some(""),
            _ => None,
        }
    }
}

/// Turns one result into bytes. A header waits for the first call, so that a query that fails at
/// once prints nothing.
trait Encoder {
    /// The next bytes, which may be none yet.
    fn encode(&mut self, batch: &RecordBatch) -> Result<Vec<u8>>;

    /// The last bytes.
    fn finish(self: Box<Self>) -> Result<Vec<u8>>;
}

pub(super) struct Output {
    destination: Destination,
    format: Format,
    fitted_rows: usize,
    has_header: bool,
    has_result: bool,
}

impl Output {
    /// With no path, this is standard output.
    pub(super) fn open(path: Option<&Path>, flag: Option<TextFormat>) -> Outcome<Self> {
        Ok(Self {
            format: Format::choose(path, flag).map_err(Stop::Usage)?,
            destination: Destination::open(path).map_err(Stop::Usage)?,
            fitted_rows: fitted::DEFAULT_ROWS,
            has_header: true,
            has_result: false,
        })
    }

    pub(super) fn with_header(self, has_header: bool) -> Self {
        Self { has_header, ..self }
    }

    /// `None` fits tables to the terminal.
    pub(super) fn set_format(&mut self, format: Option<TextFormat>) {
        self.format = format.map_or(Format::Fitted, Format::Text);
    }

    pub(super) fn set_fitted_rows(&mut self, rows: usize) {
        self.fitted_rows = rows;
    }

    /// Writes something that is no table, and nothing else.
    pub(super) fn print(mut self, bytes: &[u8]) -> Outcome {
        self.destination.write(bytes)?;
        self.destination.commit()
    }

    /// Starts a result.
    pub(super) fn begin(&mut self, schema: &Schema) -> Outcome<ResultWriter<'_>> {
        let is_binary = matches!(
            self.format,
            Format::Parquet | Format::Arrow | Format::Workbook
        );
        let separator = match self.format.separator() {
            _ if !self.has_result => "",
            Some(separator) => separator,
            None if self.destination.is_file() || is_binary => {
                let name = self.destination.name();
                return Err(Error::invalid(format!("{name} can hold only one result"))
                    .with_help("run one query with -o, or export each with COPY ... TO")
                    .into());
            }
            None => "",
        };
        Ok(ResultWriter {
            encoder: self
                .format
                .encoder(schema, self.fitted_rows, self.has_header)?,
            separator,
            output: self,
        })
    }

    /// As [`Self::commit`], also for a file that is to go to a store.
    pub(super) fn commit_through(
        self,
        upload: impl FnOnce(&Path, &Location) -> Outcome,
    ) -> Outcome {
        match self.destination.for_store().filter(|_| self.has_result) {
            Some((file, target)) => upload(file, target),
            None => self.commit(),
        }
    }

    /// Gives a file its name. Without this call, it is removed.
    pub(super) fn commit(self) -> Outcome {
        if self.has_result {
            return self.destination.commit();
        }
        if self.destination.is_file() {
            let name = self.destination.name();
            say(format_args!(
                "There was no query, so {name} was not written."
            ));
        }
        Ok(())
    }
}

pub(super) struct ResultWriter<'a> {
    output: &'a mut Output,
    encoder: Box<dyn Encoder>,
    /// Still to be written, before this result's first bytes.
    separator: &'static str,
}

impl ResultWriter<'_> {
    pub(super) fn shows_rows_at_once(&self) -> bool {
        !self.output.destination.is_file() && !matches!(self.output.format, Format::Fitted)
    }

    pub(super) fn write(&mut self, batch: &RecordBatch) -> Outcome {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let bytes = self.encoder.encode(batch)?;
        if bytes.is_empty() {
            return Ok(());
        }
        let separator = std::mem::take(&mut self.separator);
        self.output.destination.write(separator.as_bytes())?;
        self.output.destination.write(&bytes)
    }

    pub(super) fn finish(self) -> Outcome {
        let bytes = self.encoder.finish()?;
        self.output.has_result = true;
        self.output.destination.write(self.separator.as_bytes())?;
        self.output.destination.write(&bytes)
    }
}

/// The column names, with `id`, `id` made `id`, `id_1`: readers of JSON and Parquet find columns by
/// name, and would drop one of the two.
fn distinct_names(schema: &Schema) -> Vec<String> {
    let names = || schema.fields().iter().map(|field| field.name());
    let given: HashSet<_> = names().collect();
    let mut taken = HashSet::new();
    let distinct = |name: &String| {
        let mut candidate = name.clone();
        let mut count = 0;
        while taken.contains(&candidate) || (count > 0 && given.contains(&candidate)) {
            count += 1;
            candidate = format!("{name}_{count}");
        }
        taken.insert(candidate.clone());
        candidate
    };
    names().map(distinct).collect()
}
