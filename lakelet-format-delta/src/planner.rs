//! Lists a version's files for the shared scan.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::logical_expr::Expr;
use lakelet_core::Result;
use lakelet_core::scan::{DataFile, FilePlanner, FileType, ScanRequest};

use crate::files::Files;
use crate::log::Log;
use crate::snapshot::Snapshot;

/// The most bounds that a plan carries only for estimates, which are not worth more memory.
const BOUNDS_FOR_ESTIMATES: usize = 200_000;

#[derive(Debug)]
pub(crate) struct DeltaPlanner {
    pub(crate) log: Arc<Log>,
    pub(crate) snapshot: Arc<Snapshot>,
    pub(crate) session_zone: String,
}

impl DeltaPlanner {
    /// The columns whose bounds the scan is given, for this many files.
    fn bounded_columns(&self, request: &ScanRequest<'_>, files: usize) -> Vec<usize> {
        let schema = &self.snapshot.schema;
        let filtered: Vec<_> = request.filters.iter().flat_map(Expr::column_refs).collect();
        let estimates = files.saturating_mul(request.columns.len()) <= BOUNDS_FOR_ESTIMATES;
        let is_useful = |column: &usize| {
            let field = schema.arrow.field(*column);
            filtered.iter().any(|used| used.name == *field.name())
                || (estimates && field.data_type().is_primitive())
        };
        (request.columns.iter().copied())
            .filter(|column| !schema.partition_columns.contains(column))
            .filter(is_useful)
            .collect()
    }
}

#[async_trait]
impl FilePlanner for DeltaPlanner {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.snapshot.schema.arrow)
    }

    fn partition_columns(&self) -> Vec<usize> {
        self.snapshot.schema.partition_columns.clone()
    }

    async fn plan(&self, request: &ScanRequest<'_>) -> Result<Vec<DataFile>> {
        let schema = &self.snapshot.schema;
        let storage = &self.log.storage;
        let files = Files::load(&self.snapshot, &self.log, &self.session_zone).await?;
        let passing = files.partitions.matching(request.partition_filter)?;
        let wanted: Vec<_> = (files.list.iter().enumerate())
            .filter(|(_, file)| passing[file.partition])
            .collect();

        let failing = passing.iter().filter(|passes| !**passes);
        request.skipped.add_partitions(failing.count());
        request.skipped.add_files(files.list.len() - wanted.len());

        let rows = files.statistics.rows();
        let statistics: Vec<_> = (self.bounded_columns(request, wanted.len()).into_iter())
            .map(|column| {
                let name = &schema.columns[column].physical_name;
                let data_type = schema.arrow.field(column).data_type();
                (column, files.statistics.column(name, data_type))
            })
            .collect();
        let reader = FileType::Parquet.reader()?;
        let locations = files.locate(wanted.iter().map(|(_, file)| *file))?;
        let planned = (wanted.into_iter().zip(locations)).map(|((index, file), location)| {
            let mapping = Arc::clone(&schema.mapping);
            let vector = file.deletion_vector.as_ref();
            let mut planned = DataFile::new(location, file.size, Arc::clone(&reader), mapping);
            planned.modified = file.modified;
            planned.constants = files.partitions.values(file.partition)?;
            planned.heeds_writer_marks = true;
            planned.rows = rows.get(index);
            (planned.first_row_id, planned.row_version) = file.tracking.unzip();
            planned.bounds = (statistics.iter())
                .map(|(column, known)| (*column, known.bounds(index, vector.is_some())))
                .collect();
            planned.deletes = vector.map(|vector| vector.deletes(storage, planned.identity()));
            Ok(planned)
        });
        planned.collect()
    }
}
