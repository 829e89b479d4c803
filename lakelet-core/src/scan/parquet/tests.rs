//! Whatever the encodings, pages, deletes and predicate, the rows are those that were written.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch};
use datafusion::arrow::compute::{cast, concat_batches, filter_record_batch};
use datafusion::arrow::datatypes::{DataType, Int64Type, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::basic::{Compression, PageType};
use datafusion::parquet::file::properties::{WriterProperties, WriterVersion};
use datafusion::physical_expr::expressions::{BinaryExpr, lit};
use datafusion::physical_expr::{PhysicalExpr, conjunction_opt};
use futures::TryStreamExt;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::ParquetReader;
use super::hybrid::Hybrid;
use super::selection::Positions;
use crate::expressions::column;
use crate::scan::{ColumnMapping, DataFile, FileReader, MatchBy, ReadRequest};
use crate::storage::{Location, Storage};
use crate::{ErrorKind, Result};

/// Those that have a layout of their own, and one that Arrow's reader takes.
const TYPES: [DataType; 11] = [
    DataType::Int32,
    DataType::Int64,
    DataType::Date32,
    DataType::Timestamp(TimeUnit::Microsecond, None),
    DataType::Float64,
    DataType::Decimal128(9, 1),
    DataType::Decimal128(18, 2),
    DataType::Decimal128(25, 3),
    DataType::Utf8View,
    DataType::Boolean,
    DataType::Decimal256(40, 2),
];

fn of_type(numbers: &[Option<i64>], data_type: &DataType) -> ArrayRef {
    if data_type.is_string() {
        let text = |n: i64| format!("{n}é").repeat(n.unsigned_abs() as usize % 5);
        let texts = numbers
            .iter()
            .map(|number| ScalarValue::Utf8View(number.map(text)));
        return ScalarValue::iter_to_array(texts).expect("they are of one type");
    }
    cast(&Int64Array::from(numbers.to_vec()), data_type).expect("the numbers are small")
}

/// Stretches of few values, of many, and of NULL, so that runs of every kind are written.
fn numbers() -> impl Strategy<Value = Vec<Option<i64>>> {
    let stretch = prop_oneof![
        (prop::option::of(-2..3i64), 1..90usize).prop_map(|(value, count)| vec![value; count]),
        prop::collection::vec((-9_999_999..9_999_999i64).prop_map(Some), 1..60),
        prop::collection::vec(prop::option::of(-2..3i64), 1..60),
    ];
    prop::collection::vec(stretch, 1..8).prop_map(|stretches| stretches.concat())
}

fn codecs() -> impl Strategy<Value = Compression> {
    let zstd = Compression::ZSTD(Default::default());
    select(vec![Compression::UNCOMPRESSED, Compression::SNAPPY, zstd])
}

fn properties() -> impl Strategy<Value = WriterProperties> {
    let versions = select(&[WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0]);
    let dictionary_bytes = prop::option::of(select(&[40, 1 << 20]));
    (
        versions,
        dictionary_bytes,
        1..90usize,
        20..400usize,
        any::<bool>(),
        codecs(),
    )
        .prop_map(
            |(version, dictionary_bytes, page_rows, group_rows, has_bloom_filters, codec)| {
                (WriterProperties::builder().set_writer_version(version))
                    .set_compression(codec)
                    .set_dictionary_enabled(dictionary_bytes.is_some())
                    .set_dictionary_page_size_limit(dictionary_bytes.unwrap_or(1))
                    .set_data_page_row_count_limit(page_rows)
                    .set_write_batch_size(page_rows)
                    .set_max_row_group_row_count(Some(group_rows))
                    .set_bloom_filter_enabled(has_bloom_filters)
                    .build()
            },
        )
}

/// The first column is the row's position.
fn table(numbers: &[Option<i64>], types: &[DataType]) -> RecordBatch {
    let positions = Arc::new(Int64Array::from_iter_values(0..numbers.len() as i64)) as ArrayRef;
    let columns = types.iter().map(|data_type| of_type(numbers, data_type));
    let named = [positions].into_iter().chain(columns).enumerate();
    RecordBatch::try_from_iter(named.map(|(index, values)| (format!("c{index}"), values)))
        .expect("the columns are of one length")
}

fn written(rows: &RecordBatch, properties: WriterProperties) -> Result<Vec<u8>> {
    let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), Some(properties))?;
    writer.write(rows)?;
    Ok(writer.into_inner()?)
}

#[tokio::main(flavor = "current_thread")]
async fn read(bytes: &[u8], request: ReadRequest) -> Result<Vec<RecordBatch>> {
    let stored = tempfile::NamedTempFile::new()?;
    std::fs::write(&stored, bytes)?;
    let location = Location::from_user(&stored.path().to_string_lossy())?;
    let mapping = Arc::new(ColumnMapping::new(MatchBy::Name, Vec::new()));
    let file = DataFile::new(
        location,
        bytes.len() as u64,
        Arc::new(ParquetReader),
        mapping,
    );
    let opened = ParquetReader
        .open(&Arc::new(file), &Storage::new(1 << 20))
        .await?;
    opened.read(request).await?.try_collect().await
}

fn passing(rows: &RecordBatch, predicate: Option<&Arc<dyn PhysicalExpr>>) -> Result<RecordBatch> {
    let Some(predicate) = predicate else {
        return Ok(rows.clone());
    };
    let passes = predicate.evaluate(rows)?.into_array(rows.num_rows())?;
    Ok(filter_record_batch(rows, passes.as_boolean())?)
}

proptest! {
    #[test]
    fn a_read_gives_every_live_row_that_passes(
        numbers in numbers(),
        types in prop::collection::vec(select(&TYPES), 1..4),
        properties in properties(),
        deleted in prop::collection::btree_set(0..300u64, 0..50),
        conditions in prop::collection::vec(
            (any::<Index>(), select(&[Operator::Eq, Operator::Lt, Operator::IsDistinctFrom]), any::<Index>()),
            0..3,
        ),
        batch_size in 1..100usize,
    ) {
        let rows = table(&numbers, &types);
        let schema = rows.schema();
        // Floats never reach a reader's predicate.
        let tested = Vec::from_iter((0..=types.len()).filter(|at| !schema.field(*at).data_type().is_floating()));
        let condition = |(index, operator, row): &(Index, Operator, Index)| {
            let index = *index.get(&tested);
            let value = ScalarValue::try_from_array(rows.column(index), row.index(rows.num_rows()));
            Ok(Arc::new(BinaryExpr::new(column(&schema, index), *operator, lit(value?))) as _)
        };
        let predicate = conjunction_opt(conditions.iter().map(condition).collect::<Result<Vec<_>>>()?);

        let mut request = ReadRequest::new((0..rows.num_columns()).collect());
        request.predicate.clone_from(&predicate);
        request.deleted = Some(Arc::new(deleted.iter().collect()));
        request.batch_size = batch_size;
        let batches = read(&written(&rows, properties)?, request)?;
        let found = concat_batches(&schema, &batches)?;

        let positions = rows.column(0).as_primitive::<Int64Type>();
        let live = BooleanArray::from_unary(positions, |row| !deleted.contains(&(row as u64)));
        let live = filter_record_batch(&rows, &live)?;
        prop_assert_eq!(passing(&found, predicate.as_ref())?, passing(&live, predicate.as_ref())?);
    }

    #[test]
    fn a_damaged_page_is_read_or_refused(
        numbers in numbers(),
        data_type in select(&TYPES[..10]),
        codec in codecs(),
        dictionary in any::<bool>(),
        damage in prop::collection::vec((any::<Index>(), any::<u8>()), 1..4),
    ) {
        let rows = table(&numbers, &[data_type]).project(&[1])?;
        let properties = WriterProperties::builder().set_dictionary_enabled(dictionary).set_compression(codec).build();
        let mut bytes = written(&rows, properties)?;
        let (before, tail) = bytes.split_last_chunk::<8>().expect("a file ends with 8 bytes");
        let pages = before.len() - u32::from_le_bytes([tail[0], tail[1], tail[2], tail[3]]) as usize;
        for (at, byte) in damage {
            bytes[at.index(pages)] = byte;
        }
        match read(&bytes, ReadRequest::new(vec![0])) {
            Ok(batches) => prop_assert_eq!(batches.iter().map(|batch| batch.column(0).len()).sum::<usize>(), numbers.len()),
            Err(error) => prop_assert_ne!(error.kind(), ErrorKind::Internal, "{}", error),
        }
    }

    #[test]
    fn packed_numbers_of_every_width_are_read_from_any_position(
        width in 0..=32usize,
        bytes in prop::collection::vec(any::<u8>(), 32 * 6),
        wanted in prop::collection::btree_set(0..48u32, 0..20),
        (from, to) in (0..48u32).prop_flat_map(|from| (Just(from), from..=48)),
    ) {
        let bit = |at: usize| u32::from(bytes[at / 8] >> (at % 8) & 1);
        let number = |index: usize| (0..width).map(|place| bit(index * width + place) << place).sum::<u32>();
        let six_eights = [&[6 << 1 | 1], &bytes[..6 * width]].concat();
        let hybrid = Hybrid::new(six_eights.into(), width as u8, 48)?;
        for positions in [Positions::Range(from..to), Positions::listed(&Vec::from_iter(wanted))] {
            let mut found = Vec::new();
            hybrid.read(&positions, &mut found);
            prop_assert_eq!(found, positions.map(number));
        }
    }
}

#[test]
fn a_page_whose_header_is_of_another_type_is_refused() -> Result<()> {
    let rows = table(&[Some(1)], &[]);
    let properties = WriterProperties::builder().set_dictionary_enabled(false);
    let mut bytes = written(&rows, properties.build())?;
    // After `PAR1` and the field's own byte. Thrift doubles a number.
    bytes[5] = 2 * PageType::DATA_PAGE_V2 as u8;
    let refusal = read(&bytes, ReadRequest::new(vec![0])).err();
    assert_eq!(refusal.map(|error| error.kind()), Some(ErrorKind::Corrupt));
    Ok(())
}
