//! Finds the columns of CSV and JSON files from their first rows.

mod options;
mod seen;

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::arrow::datatypes::Fields;
use futures::{StreamExt, TryStreamExt, stream};
use lakelet_core::format::{Inspection, LooseFiles, TableContext};
use lakelet_core::scan::FileReader;
use lakelet_core::storage::Location;
use lakelet_core::{Context, Error, Result};

use self::options::Options;
pub(super) use self::seen::{Members, Seen, is_typed, keeps_digits};
use super::csv::StrictCsv;
use super::pending::Pending;
use super::scalars::Spelling;
use super::{INFERRED, json};
use crate::text::framing::{ENDS_IN_CR, Framing};
use crate::text::lines::Lines;
use crate::text::{Settings, TextKind, TextReader, chunks};

const FILES_AT_ONCE: usize = 8;

/// The start of a file, and what the query says of it.
pub(super) struct Sample<'a> {
    pub(super) text: &'a str,
    pub(super) skip: Option<usize>,
    pub(super) has_header: Option<bool>,
}

struct Inspected {
    columns: Vec<(String, Seen)>,
    options: Options,
}

pub(crate) async fn inspect(
    loose: &LooseFiles,
    context: &TableContext,
) -> Result<Option<Inspection>> {
    let kind = match loose.file_type.as_str() {
        "csv" => TextKind::OpenCsv,
        "json" => TextKind::HCatalogJson,
        _ => return Ok(None),
    };
    let options = &Options::new(loose)?;
    let each = Vec::from_iter(loose.files.iter().map(|(file, size)| async move {
        let found = inspect_one(kind, file, *size, options.clone(), context).await;
        if loose.files.len() == 1 {
            found
        } else {
            found.context(|| format!("in {file}"))
        }
    }));
    let files: Vec<_> = stream::iter(each)
        .buffered(FILES_AT_ONCE)
        .try_collect()
        .await?;
    let mut all = Members::default();
    for (name, seen) in files.iter().flat_map(|file| &file.columns) {
        all.of(name)?.add(if options.is_all_text {
            &Seen::Text
        } else {
            seen
        })?;
    }
    let columns = all.fields()?;
    if columns.is_empty() {
        return Err(Error::invalid("it has no object with a key"));
    }
    let reader = |file: &Inspected| {
        let own = file
            .columns
            .iter()
            .map(|(name, seen)| all.field_in_file(name, seen));
        let fields = if kind == TextKind::OpenCsv {
            own.collect::<Result<Fields>>()?
        } else {
            columns.clone()
        };
        let reader = TextReader::new(
            kind,
            fields,
            Settings(&|key| file.options.setting(key)),
            context.notices(),
        )?;
        Ok(Arc::new(reader) as Arc<dyn FileReader>)
    };
    let readers = files.iter().map(reader).collect::<Result<_>>()?;
    Ok(Some(Inspection { columns, readers }))
}

async fn inspect_one(
    kind: TextKind,
    file: &Location,
    size: u64,
    mut options: Options,
    context: &TableContext,
) -> Result<Inspected> {
    let range = 0..options.sample_bytes;
    let framing = Framing::of_hive(Settings(&|key| options.setting(key)))?.of_saved_files();
    let mut lines = Lines::new(
        chunks::of_range(context.storage(), file, size, &range)?,
        &range,
        framing,
    );
    let mut start = Pending::default();
    while lines.read_more().await? {
        while let Some(block) = lines.take(usize::MAX) {
            start.push(block.text)?;
        }
    }
    let text = start.text();
    let spelling = Spelling::new(Settings(&|key| options.setting(key)))?;
    if kind != TextKind::OpenCsv {
        return Ok(Inspected {
            columns: json::survey(text, &spelling)?.into_list(),
            options,
        });
    }
    // Such a file is one line to the reader, and so all of it is here.
    if text.contains('\r') && text.trim_end().bytes().all(|byte| byte != b'\n') {
        options.set(ENDS_IN_CR, "true");
    }
    let text = if options.setting(ENDS_IN_CR).is_some() {
        &text.replace('\r', "\n")
    } else {
        text
    };
    let csv = StrictCsv::new(spelling, Settings(&|key| options.setting(key)))?;
    let mut columns = Vec::new();
    let (separator, survey) = csv.survey(
        &Sample {
            text,
            skip: options.skip,
            has_header: options.has_header,
        },
        &mut columns,
    )?;
    tell_apart(&mut columns);
    options.set("separatorChar", separator);
    options.set(
        INFERRED,
        serde_json::to_string(&survey).map_err(Error::internal)?,
    );
    Ok(Inspected { columns, options })
}

/// A name that stands twice gets a number the second time.
fn tell_apart(columns: &mut [(String, Seen)]) {
    let mut taken = HashSet::new();
    for (name, _) in columns {
        let written = name.clone();
        for number in 1.. {
            if taken.insert(name.to_lowercase()) {
                break;
            }
            *name = format!("{written}_{number}");
        }
    }
}
