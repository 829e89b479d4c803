//! `lakelet plugins` and `lakelet config show`, which print rows as a query does.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use lakelet_core::Error;
use lakelet_core::plugin::Plugins;
use lakelet_engine::Config;

use super::Outcome;
use super::output::Output;

pub(super) fn plugins(output: Output) -> Outcome {
    let plugins = Plugins::linked();
    let metastores = plugins.metastores().map(|plugin| {
        let aliases = plugin.aliases().join(", ");
        ["metastore".into(), plugin.name().into(), aliases]
    });
    let formats = plugins.formats();
    let formats = formats.map(|plugin| ["format".into(), plugin.name().into(), String::new()]);
    let rows: Vec<_> = metastores.chain(formats).collect();
    print(["kind", "name", "aliases"], &rows, output)
}

pub(super) fn settings(config: &Config, output: Output) -> Outcome {
    let entries = config.entries().iter().cloned();
    let rows = Vec::from_iter(entries.map(|entry| [entry.key, entry.value, entry.origin]));
    print(["key", "value", "origin"], &rows, output)
}

pub(super) fn print<const N: usize>(
    names: [&str; N],
    rows: &[[String; N]],
    mut output: Output,
) -> Outcome {
    let columns = names.into_iter().enumerate().map(|(index, name)| {
        let values = StringArray::from_iter_values(rows.iter().map(|row| &row[index]));
        (name, Arc::new(values) as ArrayRef)
    });
    let batch = RecordBatch::try_from_iter(columns).map_err(Error::from)?;
    let mut result = output.begin(&batch.schema())?;
    result.write(&batch)?;
    result.finish()?;
    output.commit()
}
