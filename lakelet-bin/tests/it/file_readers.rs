//! The readers of ORC and Avro, on the files of `interop/fixtures/files.py`.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{Array, AsArray, BooleanArray, RecordBatch};
use datafusion::arrow::compute::{concat_batches, filter_record_batch};
use datafusion::arrow::datatypes::{DataType, Field, Fields, SchemaRef};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, col, is_not_null, is_null, lit};
use futures::TryStreamExt;
use lakelet_core::Result;
use lakelet_core::scan::{ColumnMapping, DataFile, FileType, MatchBy, ReadRequest};
use lakelet_core::storage::{Location, Storage};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

const ORC: [&str; 5] = [
    "uncompressed.orc",
    "zlib.orc",
    "snappy.orc",
    "lz4.orc",
    "zstd.orc",
];
const AVRO: [&str; 6] = [
    "null.avro",
    "deflate.avro",
    "snappy.avro",
    "zstandard.avro",
    "bzip2.avro",
    "xz.avro",
];
/// Holds the rows 22 times over, with one more column.
const SPARK_ORC: &str = "spark_lzo.orc";
const ROWS: usize = 150;
const COLUMNS: usize = 14;

static RUNTIME: LazyLock<tokio::runtime::Runtime> =
    LazyLock::new(|| tokio::runtime::Runtime::new().expect("a runtime"));

struct File {
    file: Arc<DataFile>,
    storage: Storage,
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures/files/rows")
        .join(name)
}

impl File {
    fn named(name: &str) -> Self {
        Self::at(&fixture(name), None)
    }

    fn at(path: &Path, rows: Option<u64>) -> Self {
        let file_type = match path.extension().and_then(|extension| extension.to_str()) {
            Some("orc") => FileType::Orc,
            Some("avro") => FileType::Avro,
            _ => FileType::Parquet,
        };
        let mut file = DataFile::new(
            Location::parse(&path.to_string_lossy()).expect("a location"),
            path.metadata().expect("the file exists").len(),
            file_type.reader().expect("a reader"),
            Arc::new(ColumnMapping::new(MatchBy::Name, Vec::new())),
        );
        file.rows = rows;
        Self {
            file: Arc::new(file),
            storage: Storage::new(1 << 24),
        }
    }

    fn schema(&self) -> Result<SchemaRef> {
        let opened = RUNTIME.block_on(self.file.reader.open(&self.file, &self.storage));
        Ok(opened?.schema())
    }

    fn read(&self, request: ReadRequest) -> Result<Vec<RecordBatch>> {
        RUNTIME.block_on(async {
            let opened = self.file.reader.open(&self.file, &self.storage).await?;
            opened.read(request).await?.try_collect().await
        })
    }

    fn whole(&self) -> Result<RecordBatch> {
        let schema = self.schema()?;
        let batches = self.read(ReadRequest::new((0..schema.fields().len()).collect()))?;
        Ok(concat_batches(&schema, &batches)?)
    }
}

fn texts(values: &dyn Array) -> Vec<Option<String>> {
    let text = |row| array_value_to_string(values, row).expect("a printable value");
    (0..values.len())
        .map(|row| values.is_valid(row).then(|| text(row)))
        .collect()
}

fn count(batches: &[RecordBatch]) -> usize {
    batches.iter().map(RecordBatch::num_rows).sum()
}

/// Compares a column with one of its own values, or tests it for NULL.
fn condition(whole: &RecordBatch, column: usize, row: usize, test: usize) -> Arc<dyn PhysicalExpr> {
    use Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    let schema = whole.schema();
    let field = schema.field(column);
    let values = col(field.name(), &schema).expect("the column");
    let value = ScalarValue::try_from_array(whole.column(column), row).expect("a value");
    match [Eq, NotEq, Lt, LtEq, Gt, GtEq].get(test) {
        Some(operator) if !field.data_type().is_nested() && !value.is_null() => {
            Arc::new(BinaryExpr::new(values, *operator, lit(value)))
        }
        _ if test.is_multiple_of(2) => is_null(values).expect("IS NULL"),
        _ => is_not_null(values).expect("IS NOT NULL"),
    }
}

fn passing(batch: &RecordBatch, predicate: &Arc<dyn PhysicalExpr>) -> Result<RecordBatch> {
    let passes = predicate.evaluate(batch)?.into_array(batch.num_rows())?;
    Ok(filter_record_batch(batch, passes.as_boolean())?)
}

#[test]
fn every_codec_gives_the_rows_that_were_written() -> Result<()> {
    let written = File::named("rows.parquet").whole()?;
    assert_eq!((written.num_rows(), written.num_columns()), (ROWS, COLUMNS));
    for name in ORC.into_iter().chain(AVRO).chain([SPARK_ORC]) {
        let read = File::named(name).whole()?;
        let copies = if name == SPARK_ORC { 22 } else { 1 };
        for (column, values) in written.columns().iter().enumerate() {
            let expected = vec![texts(values); copies].concat();
            assert_eq!(
                texts(read.column(column)),
                expected,
                "column {column} of {name}"
            );
        }
    }
    Ok(())
}

#[test]
fn orc_skips_stripes_and_row_groups() -> Result<()> {
    let file = File::named("zlib.orc");
    let whole = file.whole()?;
    // The number, the string, the decimal, the date and the timestamp of one row.
    for column in [0, 6, 8, 9, 10] {
        let mut request = ReadRequest::new(vec![column]);
        request.predicate = Some(condition(&whole, column, 25, 0));
        let requests = file.storage.record_requests();
        assert_eq!(count(&file.read(request)?), 10, "column {column}");
        // Footers are cached, which leaves the indexes of at most two stripes and the data of one.
        assert!(requests.take().len() <= 3, "column {column}");
    }

    let file = File::named(SPARK_ORC);
    let mut request = ReadRequest::new((0..COLUMNS).collect());
    request.predicate = Some(condition(&file.whole()?, COLUMNS, 2500, 0));
    assert_eq!(count(&file.read(request)?), 1000);
    Ok(())
}

#[test]
fn orc_counts_rows_from_its_footer_alone() -> Result<()> {
    let file = File::named("zstd.orc");
    let requests = file.storage.record_requests();
    for _ in 0..2 {
        assert_eq!(count(&file.read(ReadRequest::new(Vec::new()))?), ROWS);
    }
    assert_eq!(requests.take().len(), 1);
    Ok(())
}

#[test]
fn avro_reads_a_column_beside_those_that_it_skips() -> Result<()> {
    let file = File::named("encodings.avro");
    let whole = file.whole()?;
    for column in 0..whole.num_columns() {
        assert_eq!(
            file.read(ReadRequest::new(vec![column]))?,
            [whole.project(&[column])?]
        );
    }
    Ok(())
}

#[test]
fn avro_honours_the_encodings_of_iceberg() -> Result<()> {
    fn ids(fields: &Fields, found: &mut Vec<String>) {
        for field in fields {
            found.extend(field.metadata().get("PARQUET:field_id").cloned());
            match field.data_type() {
                DataType::Struct(inner) => ids(inner, found),
                DataType::List(inner) | DataType::Map(inner, _) => {
                    ids(&vec![Field::clone(inner)].into(), found);
                }
                _ => {}
            }
        }
    }
    let row = File::named("encodings.avro").whole()?;
    let mut found = Vec::new();
    ids(row.schema().fields(), &mut found);
    assert_eq!(
        found.join(" "),
        "1 2 3 4 5 6 7 22 8 23 24 9 20 21 10 11 25 26 27"
    );
    assert_eq!(row.schema().field(0).name(), "a b");
    let values: Vec<_> = row.columns()[..10]
        .iter()
        .flat_map(|values| texts(values))
        .flatten()
        .collect();
    let expected = [
        "1",
        "01:02:03.000004",
        "00000000000000000000000000000001",
        "-1.50",
        "1969-12-31T23:59:59.999999",
        "1969-12-31T23:59:59.999999999Z",
        "[1]",
        "{k: 1}",
        "{7: }",
        "HEART",
    ];
    assert_eq!(values, expected);
    assert_eq!(
        texts(row.column(10).as_struct().column(1)),
        [Some("5".into())]
    );
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn any_split_gives_the_rows_of_one_whole_read(
        name in select(vec!["uncompressed.orc", "zlib.orc", "zstd.orc", SPARK_ORC, "null.avro", "deflate.avro"]),
        cuts in prop::collection::vec(any::<Index>(), 0..6),
        deleted in prop::collection::vec(any::<Index>(), 0..100),
        batch_size in 1..200usize,
        columns in prop::collection::btree_set(0..COLUMNS, 0..5),
        conditions in prop::collection::vec((any::<Index>(), any::<Index>(), 0..8usize, any::<bool>()), 0..3),
    ) {
        let file = File::named(name);
        let whole = file.whole()?;
        let deleted: Vec<_> = deleted.iter().map(|row| row.index(whole.num_rows()) as u64).collect();
        let predicate = conditions.iter().fold(None, |so_far, (column, row, test, either)| {
            let column = column.index(whole.num_columns());
            let next = condition(&whole, column, row.index(whole.num_rows()), *test);
            let operator = if *either { Operator::Or } else { Operator::And };
            Some(match so_far {
                Some(so_far) => Arc::new(BinaryExpr::new(so_far, operator, next)),
                None => next,
            })
        });
        // A predicate is evaluated here on whole rows.
        let columns: Vec<_> = match predicate {
            Some(_) => (0..whole.num_columns()).collect(),
            None => columns.into_iter().collect(),
        };

        let mut cuts: Vec<_> = cuts.iter().map(|cut| cut.index(file.file.size as usize) as u64).collect();
        cuts.extend([0, file.file.size]);
        cuts.sort_unstable();
        let mut batches = Vec::new();
        for range in cuts.windows(2) {
            let mut request = ReadRequest::new(columns.clone());
            request.range = range[0]..range[1];
            request.batch_size = batch_size;
            request.deleted = Some(Arc::new(deleted.iter().collect()));
            request.predicate = predicate.clone();
            batches.extend(file.read(request)?);
        }
        prop_assert!(batches.iter().all(|batch| batch.num_rows() <= batch_size));

        let live: BooleanArray = (0..whole.num_rows() as u64).map(|row| Some(!deleted.contains(&row))).collect();
        let expected = filter_record_batch(&whole, &live)?.project(&columns)?;
        let read = concat_batches(&expected.schema(), &batches)?;
        match &predicate {
            Some(predicate) => prop_assert_eq!(passing(&read, predicate)?, passing(&expected, predicate)?),
            None => prop_assert_eq!(read, expected),
        }
    }

    /// Neither format has checksums, so a changed byte can change a value, but never the row count.
    #[test]
    fn damage_is_an_error_or_leaves_every_row(
        name in select([&ORC[..], &AVRO].concat()),
        changes in prop::collection::vec((any::<Index>(), 1..=255u8), 1..4),
    ) {
        let mut bytes = std::fs::read(fixture(name))?;
        for (position, flipped) in changes {
            *position.get_mut(&mut bytes) ^= flipped;
        }
        let folder = tempfile::tempdir()?;
        std::fs::write(folder.path().join(name), bytes)?;
        if let Ok(read) = File::at(&folder.path().join(name), None).whole() {
            prop_assert_eq!(read.num_rows(), ROWS);
        }
    }

    #[test]
    fn a_file_that_is_cut_short_is_an_error(name in select([&ORC[..], &AVRO].concat()), cut in any::<Index>()) {
        let bytes = std::fs::read(fixture(name))?;
        let bytes = &bytes[..cut.index(bytes.len())];
        let folder = tempfile::tempdir()?;
        std::fs::write(folder.path().join(name), bytes)?;
        // An Avro file that ends between two blocks is valid, unless its table lists more rows.
        let listed = bytes.ends_with(b"0123456789abcdef").then_some(ROWS as u64);
        let file = File::at(&folder.path().join(name), listed);
        prop_assert!(file.whole().is_err());
        prop_assert!(file.read(ReadRequest::new(Vec::new())).is_err());
    }
}
