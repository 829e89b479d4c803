//! Takes out of a Parquet footer the statistics by which matching rows would be skipped.

use datafusion::parquet::basic::{SortOrder, Type as PhysicalType};
use datafusion::parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};

use crate::Result;

pub(super) fn without_misleading(metadata: ParquetMetaData) -> Result<ParquetMetaData> {
    let mut builder = metadata.into_builder();
    let mut groups = builder.take_row_groups();
    let chunks = groups.iter_mut().flat_map(|group| group.columns_mut());
    for chunk in chunks.filter(|chunk| misleads(chunk)) {
        *chunk = chunk.clone().into_builder().clear_statistics().build()?;
    }
    Ok(builder.set_row_groups(groups).build())
}

fn misleads(chunk: &ColumnChunkMetaData) -> bool {
    let (Some(statistics), column) = (chunk.statistics(), chunk.column_descr()) else {
        return false;
    };
    // Before parquet-mr 1.10, and so in Hive 2, everything was compared as signed numbers or bytes.
    // That put `é` before `a`, and the decimal 1.28 before 1.27.
    let is_signed_number = column.sort_order() == SortOrder::SIGNED
        && !matches!(
            column.physical_type(),
            PhysicalType::BYTE_ARRAY | PhysicalType::FIXED_LEN_BYTE_ARRAY
        );
    let is_misordered = statistics.is_min_max_deprecated()
        && statistics.min_bytes_opt().is_some()
        && !is_signed_number;
    // DataFusion takes a missing count for none.
    let hides_nulls = statistics.null_count_opt().is_none() && column.max_def_level() > 0;
    is_misordered || hides_nulls
}
