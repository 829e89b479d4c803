//! Skips row groups by their Bloom filters, where a column must equal one of a few values.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::parquet::arrow::ParquetRecordBatchStreamBuilder;
use datafusion::parquet::arrow::arrow_reader::ArrowReaderMetadata;
use datafusion::parquet::basic::Type as PhysicalType;
use datafusion::parquet::bloom_filter::Sbbf;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::utils::{Guarantee, LiteralGuarantee, collect_columns};
use futures::{StreamExt, TryStreamExt, stream};

use super::ParquetFile;
use crate::{Error, Result};

const FILTERS_AT_ONCE: usize = 8;

/// Those of the row groups that hold no row that passes. One may be named twice.
pub(super) async fn ruled_out(
    file: &ParquetFile,
    predicate: &Arc<dyn PhysicalExpr>,
    groups: Vec<usize>,
) -> Result<Vec<usize>> {
    let metadata = &file.footer.metadata;
    let columns = collect_columns(predicate);
    let mut probes = Vec::new();
    for guarantee in LiteralGuarantee::analyze(predicate) {
        let mut named = (columns.iter()).filter(|column| column.name() == guarantee.column.name);
        if guarantee.guarantee == Guarantee::In
            && let (Some(column), None) = (named.next(), named.next())
            && let Some(leaf) = file.footer.leaves(column.index()).next()
        {
            let has_filter = |group: &&usize| {
                let chunk = metadata.row_group(**group).column(leaf);
                chunk.bloom_filter_offset().is_some()
            };
            let values = Arc::new(guarantee.literals);
            let filtered = groups.iter().filter(has_filter);
            probes.extend(filtered.map(|group| (*group, leaf, Arc::clone(&values))));
        }
    }
    if probes.is_empty() {
        return Ok(Vec::new());
    }

    let for_reader = ArrowReaderMetadata::try_new(Arc::clone(metadata), Default::default())?;
    let answers = probes.into_iter().map(|(group, leaf, values)| {
        let object = file.object.clone();
        let for_reader = for_reader.clone();
        let stored_as = metadata.row_group(group).column(leaf).column_type();
        async move {
            let mut reader = ParquetRecordBatchStreamBuilder::new_with_metadata(object, for_reader);
            let filter = (reader.get_row_group_column_bloom_filter(group, leaf)).await?;
            let lacks_all = |filter: Sbbf| values.iter().all(|key| lacks(&filter, stored_as, key));
            Ok::<_, Error>(filter.is_some_and(lacks_all).then_some(group))
        }
    });
    let answers = stream::iter(Vec::from_iter(answers)).buffer_unordered(FILTERS_AT_ONCE);
    let answers: Vec<_> = answers.try_collect().await?;
    Ok(answers.into_iter().flatten().collect())
}

fn lacks(filter: &Sbbf, stored_as: PhysicalType, value: &ScalarValue) -> bool {
    use ScalarValue::*;
    match (stored_as, value) {
        (PhysicalType::INT32, Int32(Some(number)) | Date32(Some(number))) => !filter.check(number),
        (PhysicalType::INT64, Int64(Some(number))) => !filter.check(number),
        // Any bytes that are not UTF-8 are read as that character.
        (PhysicalType::BYTE_ARRAY, Utf8View(Some(text))) => {
            !text.contains(char::REPLACEMENT_CHARACTER) && !filter.check(text.as_str())
        }
        (PhysicalType::BYTE_ARRAY, Binary(Some(bytes))) => !filter.check(bytes),
        _ => false,
    }
}
