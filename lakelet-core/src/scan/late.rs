//! Lets a query choose rows by a few of their columns, and read the others only for the chosen.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::ColumnStatistics;
use datafusion::datasource::physical_plan::{FileScanConfig, FileScanConfigBuilder};
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_expr::projection::{ProjectionExpr, ProjectionExprs};
use datafusion::physical_plan::ExecutionPlan;

use super::addresses::{MAX_FILES, POSITION_BITS};
use super::source::{SharedSource, as_shared_scan};
use super::splits::{self, Piece};
use super::{DataFile, FileType};
use crate::expressions::{as_column, column};

type Plan = Arc<dyn ExecutionPlan>;

/// A scan of Parquet files, whose rows can be read by their addresses.
#[derive(Debug)]
pub struct AddressedScan {
    scan: FileScanConfig,
    source: SharedSource,
    /// The pieces of each file. A file's position here is the top of its rows' addresses.
    files: Vec<Vec<Piece>>,
}

fn pieces_by_file(scan: &FileScanConfig) -> Vec<Vec<Piece>> {
    let pieces = Vec::from_iter(scan.file_groups.iter().flat_map(splits::pieces_in));
    pieces
        .chunk_by(|a, b| Arc::ptr_eq(&a.file, &b.file))
        .map(<[_]>::to_vec)
        .collect()
}

fn skipping_scan(plan: &Plan) -> Option<(&FileScanConfig, &SharedSource)> {
    as_shared_scan(plan).filter(|(scan, source)| scan.limit.is_none() && source.origin.pruning)
}

fn changed(pieces: &[Piece], change: impl FnOnce(&mut DataFile)) -> impl Iterator<Item = Piece> {
    let mut file = DataFile::clone(&pieces[0].file);
    change(&mut file);
    let file = Arc::new(file);
    pieces.iter().map(move |piece| Piece {
        file: Arc::clone(&file),
        range: piece.range.clone(),
    })
}

impl AddressedScan {
    /// `None` if the plan is no such scan.
    pub fn of(plan: &Plan) -> Option<Self> {
        let (scan, source) = skipping_scan(plan)?;
        let files = pieces_by_file(scan);
        let suits = |file: &DataFile| {
            file.address.is_none() && FileType::of(file.reader.as_ref()) == Some(FileType::Parquet)
        };
        (files.len() < MAX_FILES && files.iter().all(|pieces| suits(&pieces[0].file))).then(|| {
            Self {
                scan: scan.clone(),
                source: source.clone(),
                files,
            }
        })
    }

    /// A scan of these of its columns, and then of each row's address.
    pub fn narrowed(&self, columns: &[usize]) -> Plan {
        let mut fields = self.source.schema.table_schema().fields().to_vec();
        let address = fields.len();
        fields.push(Arc::new(Field::new("$address", DataType::Int64, true)));
        let schema = Arc::new(Schema::new(fields));
        let outputs = columns
            .iter()
            .map(|at| self.source.projection.as_ref()[*at].clone());
        let mut source = self.source.clone();
        source.projection = ProjectionExprs::new(
            outputs.chain([ProjectionExpr::new(column(&schema, address), "$address")]),
        );
        source.schema = schema.into();
        let pieces = (0..).zip(&self.files).flat_map(|(number, pieces)| {
            changed(pieces, move |file| {
                file.address = Some((address, number << POSITION_BITS))
            })
        });
        let mut statistics = self.scan.statistics();
        statistics
            .column_statistics
            .push(ColumnStatistics::new_unknown());
        let scan = self
            .builder(source, pieces.collect())
            .with_statistics(statistics);
        DataSourceExec::from_data_source(scan.build())
    }

    /// A scan of all its columns, for just these rows, in any order. There is at least one.
    pub fn rows_at(&self, mut addresses: Vec<i64>) -> Plan {
        addresses.sort_unstable();
        let pieces = addresses
            .chunk_by(|a, b| a >> POSITION_BITS == b >> POSITION_BITS)
            .flat_map(|in_file| {
                let positions = in_file
                    .iter()
                    .map(|address| address.cast_unsigned() % (1 << POSITION_BITS));
                changed(
                    &self.files[(in_file[0] >> POSITION_BITS) as usize],
                    |file| {
                        file.only_rows = Some(positions.collect());
                        file.deletes = None;
                    },
                )
            });
        let mut source = self.source.clone();
        source.predicate = None;
        source.origin.progress = Arc::default();
        DataSourceExec::from_data_source(self.builder(source, pieces.collect()).build())
    }

    fn builder(&self, source: SharedSource, pieces: Vec<Piece>) -> FileScanConfigBuilder {
        FileScanConfigBuilder::new(self.scan.object_store_url.clone(), Arc::new(source))
            .with_file_groups(splits::into_groups(pieces, self.scan.file_groups.len()))
    }
}

/// If the plan is a shared scan, one that starts with the files whose bounds for a column come first.
/// Then a sort with a LIMIT can soon pass over the others.
pub fn best_files_first(plan: &Plan, output: usize, descending: bool) -> Option<Plan> {
    let (scan, source) = skipping_scan(plan)?;
    let column = as_column(&source.projection.as_ref().get(output)?.expr)?;
    let data_type = source.schema.table_schema().field(column).data_type();
    let best = |pieces: Vec<Piece>| {
        let bounds = pieces[0].file.bounds_of(column);
        let best = if descending { bounds.max } else { bounds.min };
        (best.and_then(|best| best.cast_to(data_type).ok()), pieces)
    };
    let mut files = Vec::from_iter(pieces_by_file(scan).into_iter().map(best));
    if files.iter().all(|(best, _)| best.is_some())
        && !data_type.is_floating()
        && !data_type.is_nested()
    {
        files.sort_by(|(a, _), (b, _)| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
    }
    let mut pieces = Vec::from_iter(
        files
            .iter()
            .flat_map(|(_, pieces)| changed(pieces, |file| file.backwards = descending)),
    );
    // Where nothing is known too, since most tables are written in the order of time.
    if descending {
        pieces.reverse();
    }
    let mut scan = scan.clone();
    scan.file_groups = splits::into_groups(pieces, scan.file_groups.len());
    Some(DataSourceExec::from_data_source(scan))
}
