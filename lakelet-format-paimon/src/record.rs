//! The metastore record of a table, as Paimon's own Hive catalog writes it.

use lakelet_core::format::{Partitioning, TableContext, TableDefinition, writable};
use lakelet_core::metastore::CREATED;
use lakelet_core::metastore::{Column, TableKind, TableRecord};
use lakelet_core::storage::Location;
use lakelet_core::{Error, Result};
use paimon::spec::{DataField, DataType, TableSchema};

use crate::branch::Branch;
use crate::options;
use crate::schema::contains;

pub(crate) const STORAGE_HANDLER: &str = "org.apache.paimon.hive.PaimonStorageHandler";
/// Overrides the record's location.
pub(crate) const LOCATION_PROPERTY: &str = "paimon_location";

const ZONED: &str = "timestamp with local time zone";
const INPUT_FORMAT: &str = "org.apache.paimon.hive.mapred.PaimonInputFormat";
const OUTPUT_FORMAT: &str = "org.apache.paimon.hive.mapred.PaimonOutputFormat";
const SERDE: &str = "org.apache.paimon.hive.PaimonSerDe";

const LONGEST_HIVE_CHAR: usize = 255;
const LONGEST_HIVE_VARCHAR: u32 = 65_535;

pub(crate) async fn of_existing_table(
    mut definition: TableDefinition,
    context: &TableContext,
) -> Result<TableRecord> {
    check_clauses(&definition)?;
    let root = settle_location(&mut definition)?;
    let main = Branch::main(context.storage(), root).await?;
    let schema = &main.latest_schema().await?.table;
    check_listed_columns(&definition, schema)?;
    definition.properties.remove(CREATED);
    of(definition, schema, context).await
}

pub(crate) async fn of(
    mut definition: TableDefinition,
    schema: &TableSchema,
    context: &TableContext,
) -> Result<TableRecord> {
    let is_writable = writable::take(&mut definition.properties)?;
    let zoned = zoned_type(schema, &definition.database, context).await?;
    let columns = schema.fields().iter().map(|field| column(field, zoned));
    definition.columns = columns.collect();
    let is_partitioned = options::is_on(schema, "metastore.partitioned-table");
    let keys = schema.partition_keys().iter().filter(|_| is_partitioned);
    definition.partitioning = keys.map(Partitioning::by).collect();
    definition.storage_handler = Some(STORAGE_HANDLER.into());
    definition.input_format = Some(INPUT_FORMAT.into());
    definition.output_format = Some(OUTPUT_FORMAT.into());
    definition.serde = Some(SERDE.into());

    let mut record = definition.into_record();
    let parameters = &mut record.parameters;
    parameters.insert("table_type".into(), "PAIMON".into());
    if let Some(comment) = schema.comment().filter(|comment| !comment.is_empty()) {
        parameters.entry("comment".into()).or_insert(comment.into());
    }
    writable::set(&mut record, is_writable);
    Ok(record)
}

/// Repeats a change of schema in the table's record, as Paimon's Hive catalog does.
pub(crate) async fn follow(
    record: &TableRecord,
    old: &TableSchema,
    new: &TableSchema,
    context: &TableContext,
) {
    let zoned = zoned_type(new, &record.database, context)
        .await
        .unwrap_or("timestamp");
    let properties = |schema: &TableSchema| {
        let comment = schema
            .comment()
            .map(|text| ("comment".to_owned(), text.to_owned()));
        schema
            .options()
            .clone()
            .into_iter()
            .chain(comment)
            .collect()
    };
    let edit = |record: &mut TableRecord| {
        let is_data = |field: &&DataField| {
            !record
                .partition_keys
                .iter()
                .any(|key| key.name.eq_ignore_ascii_case(field.name()))
        };
        if old.fields() != new.fields() {
            record.storage.columns = new
                .fields()
                .iter()
                .filter(is_data)
                .map(|field| column(field, zoned))
                .collect();
        }
        record.mirror_properties(&properties(old), &properties(new));
    };
    context.mirror(record, edit).await;
}

/// Paimon's connector expects Hive's zoned type where Hive has one. Hive 2 could not parse it.
async fn zoned_type(
    schema: &TableSchema,
    database: &str,
    context: &TableContext,
) -> Result<&'static str> {
    let is_zoned = |part: &DataType| matches!(part, DataType::LocalZonedTimestamp(_));
    let mut fields = schema.fields().iter();
    if fields.any(|field| contains(field.data_type(), &is_zoned))
        && context.metastore().has_zoned_timestamps(database).await?
    {
        return Ok(ZONED);
    }
    Ok("timestamp")
}

/// Whether the table was made through this record's metastore, so that its writers find it there.
pub(crate) fn is_original(record: &TableRecord) -> bool {
    let is_lakelets = (record.parameters.keys()).any(|key| key.starts_with("lakelet."));
    // Hive's own DDL, which also registers tables, sets no `table_type`.
    let is_paimons = !is_lakelets && record.parameter_is("table_type", "paimon");
    record.kind == TableKind::Managed || is_paimons || record.parameter(CREATED).is_some()
}

pub(crate) fn check_clauses(definition: &TableDefinition) -> Result<()> {
    let is_other = |given: &Option<String>, ours| given.as_ref().is_some_and(|given| given != ours);
    if is_other(&definition.format, "paimon")
        || is_other(&definition.storage_handler, STORAGE_HANDLER)
        || is_other(&definition.input_format, INPUT_FORMAT)
        || is_other(&definition.output_format, OUTPUT_FORMAT)
        || is_other(&definition.serde, SERDE)
        || !definition.serde_properties.is_empty()
    {
        return Err(Error::invalid(
            "a Paimon table takes no ROW FORMAT, SERDEPROPERTIES or other storage format",
        ));
    }
    // Paimon reads its options from the table's schema file, so in the record they would do nothing.
    match (definition.properties.keys()).find(|key| key.starts_with("scan.") || *key == "branch") {
        Some(key) => Err(
            Error::unsupported(format!("`{key}` cannot be set on a table"))
                .with_help("choose a version with AS OF, or with SET paimon.scan.snapshot-id"),
        ),
        None => Ok(()),
    }
}

/// The table's folder, if the statement names one.
pub(crate) fn root_of(definition: &TableDefinition) -> Result<Option<Location>> {
    let mut properties = definition.properties.iter();
    match properties.find(|(key, _)| key.eq_ignore_ascii_case(LOCATION_PROPERTY)) {
        Some((_, path)) => Location::from_user(path).map(Some),
        None => Ok(definition.location.clone()),
    }
}

/// The table's folder. The definition is left with that as its absolute location.
pub(crate) fn settle_location(definition: &mut TableDefinition) -> Result<Location> {
    let problem = "a Paimon table needs a column list, a query, a `location` or `paimon_location`";
    let root = root_of(definition)?.ok_or_else(|| Error::invalid(problem))?;
    let mut properties = definition.properties.iter_mut();
    if let Some((_, path)) = properties.find(|(key, _)| key.eq_ignore_ascii_case(LOCATION_PROPERTY))
    {
        *path = root.to_string();
    }
    definition.location.get_or_insert_with(|| root.clone());
    Ok(root)
}

fn check_listed_columns(definition: &TableDefinition, schema: &TableSchema) -> Result<()> {
    let describe = |column: &Column| {
        let hive_type = column.hive_type.replace(' ', "");
        let hive_type = hive_type.replace("withlocaltimezone", "");
        format!("{} {hive_type}", column.name).to_lowercase()
    };
    let mut listed: Vec<_> = definition.columns.iter().map(describe).collect();
    let actual = schema.fields().iter().map(|field| column(field, ZONED));
    let mut actual: Vec<_> = actual.map(|column| describe(&column)).collect();
    let summary = actual.join(", ");
    listed.sort();
    actual.sort();

    let agrees = |given: &[String], own: &[String]| {
        given.is_empty() || given.join(",").to_lowercase() == own.join(",").to_lowercase()
    };
    let same_keys = agrees(&definition.partition_columns(), schema.partition_keys())
        && agrees(&definition.primary_key, schema.primary_keys());
    if listed.is_empty() || (listed == actual && same_keys) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "the listed columns are not those of the table, which has ({summary}), partitioned by ({}), with the key ({})",
        schema.partition_keys().join(", "),
        schema.primary_keys().join(", ")
    ))
    .with_help("leave the column list out"))
}

fn column(field: &DataField, zoned: &str) -> Column {
    let mut column = Column::new(field.name(), hive_type(field.data_type(), zoned));
    column.comment = field.description().map(str::to_owned);
    column
}

/// `zoned` is the name for a timestamp that has a zone.
fn hive_type(data_type: &DataType, zoned: &str) -> String {
    let hive_type = |part: &DataType| hive_type(part, zoned);
    match data_type {
        DataType::Boolean(_) => "boolean".into(),
        DataType::TinyInt(_) => "tinyint".into(),
        DataType::SmallInt(_) => "smallint".into(),
        DataType::Int(_) => "int".into(),
        DataType::BigInt(_) => "bigint".into(),
        DataType::Float(_) => "float".into(),
        DataType::Double(_) => "double".into(),
        DataType::Decimal(number) => format!("decimal({},{})", number.precision(), number.scale()),
        DataType::Char(text) if text.length() <= LONGEST_HIVE_CHAR => {
            format!("char({})", text.length())
        }
        DataType::VarChar(text) if text.length() <= LONGEST_HIVE_VARCHAR => {
            format!("varchar({})", text.length())
        }
        DataType::Char(_) | DataType::VarChar(_) | DataType::Time(_) => "string".into(),
        DataType::Binary(_) | DataType::VarBinary(_) | DataType::Blob(_) => "binary".into(),
        DataType::Date(_) => "date".into(),
        DataType::Timestamp(_) => "timestamp".into(),
        DataType::LocalZonedTimestamp(_) => zoned.into(),
        DataType::Array(array) => format!("array<{}>", hive_type(array.element_type())),
        DataType::Vector(vector) => format!("array<{}>", hive_type(vector.element_type())),
        DataType::Multiset(set) => format!("map<{},int>", hive_type(set.element_type())),
        DataType::Map(map) => {
            let key = hive_type(map.key_type());
            format!("map<{key},{}>", hive_type(map.value_type()))
        }
        DataType::Row(row) => {
            let member =
                |field: &DataField| format!("{}:{}", field.name(), hive_type(field.data_type()));
            let members: Vec<_> = row.fields().iter().map(member).collect();
            format!("struct<{}>", members.join(","))
        }
        DataType::Variant(_) => "struct<value:binary,metadata:binary>".into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn types_beyond_hive_take_the_nearest_that_it_has() {
        let cases = [
            (json!("CHAR(255)"), "char(255)"),
            (json!("CHAR(256)"), "string"),
            (json!("VARCHAR(65535)"), "varchar(65535)"),
            (json!("VARCHAR(65536)"), "string"),
            (json!("TIME(3)"), "string"),
            (json!("BINARY(4)"), "binary"),
            (json!("TIMESTAMP(6) WITH LOCAL TIME ZONE"), "timestamp"),
            (
                json!({"type": "MULTISET", "element": "DECIMAL(5, 2)"}),
                "map<decimal(5,2),int>",
            ),
        ];
        for (paimon_type, expected) in cases {
            let paimon_type = serde_json::from_value(paimon_type).unwrap();
            assert_eq!(hive_type(&paimon_type, "timestamp"), expected);
        }
    }
}
