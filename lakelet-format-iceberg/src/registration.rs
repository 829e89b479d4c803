//! Makes a table's metastore record, and tells from one whether Lakelet may commit.

use lakelet_core::format::{TableDefinition, writable};
use lakelet_core::metastore::{CREATED, Column, OWNED_FOLDER, Properties, TableRecord};
use lakelet_core::storage::{Location, Storage};
use lakelet_core::types::hive_type_name;
use lakelet_core::{Error, Result};

use crate::metadata::Metadata;
use crate::schema::Columns;

/// The parameter that points to the current metadata file.
pub(crate) const METADATA_LOCATION: &str = "metadata_location";
/// The parameter of a table whose files are under its record's location, not where they were written.
pub(crate) const MOVED: &str = "lakelet.allow_moved_paths";

/// In a metadata file that Lakelet wrote: whether it came of a record that [`is_registered`]. By that, a
/// VACUUM in the table's own catalog tells another catalog's commit from one that was killed.
pub(crate) const IS_REGISTERED: &str = "lakelet-registered";

pub(crate) const HOW_TO_REGISTER: &str = "register it with CREATE EXTERNAL TABLE ... \
    WITH (format = 'iceberg', metadata_location = '<its current metadata file>')";

pub(crate) async fn record_for(
    mut definition: TableDefinition,
    storage: &Storage,
) -> Result<TableRecord> {
    let options = &mut definition.properties;
    let metadata_file = take(options, METADATA_LOCATION).ok_or_else(|| {
        Error::invalid("an Iceberg table needs `metadata_location`: its version is never guessed")
            .with_help(HOW_TO_REGISTER)
    })?;
    let metadata_file = Location::from_user(&metadata_file)?;
    take(options, CREATED);
    let moved = take_flag(options, "allow_moved_paths")?;
    let writable = writable::take(options)?.unwrap_or(false);
    if moved && writable {
        let problem = "a table with `allow_moved_paths` cannot be `writable`";
        return Err(Error::invalid(problem));
    }
    refuse_layout_clauses(&definition)?;

    let metadata = Metadata::load(storage, &metadata_file).await?;
    definition.location = Some(match (moved, definition.location.take()) {
        (true, Some(given)) => given,
        (true, None) => metadata_file.join("../..")?,
        (false, given) => original_location(&metadata, given)?,
    });
    record_of(definition, &metadata, &metadata_file, moved, writable)
}

pub(crate) fn record_of(
    mut definition: TableDefinition,
    metadata: &Metadata,
    metadata_file: &Location,
    moved: bool,
    writable: bool,
) -> Result<TableRecord> {
    definition.columns = columns_of(metadata)?;
    // What Java's HiveCatalog writes when Hive itself is not among the engines.
    definition.is_managed = false;
    definition.partitioning.clear();
    definition.storage_handler = None;
    definition.input_format = Some("org.apache.hadoop.mapred.FileInputFormat".into());
    definition.output_format = Some("org.apache.hadoop.mapred.FileOutputFormat".into());
    definition.serde = Some("org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe".into());
    let markers = [
        ("table_type", Some("ICEBERG".into())),
        (METADATA_LOCATION, Some(metadata_file.to_string())),
        ("uuid", metadata.table_uuid.clone()),
        (MOVED, moved.then(|| "true".into())),
        (writable::PARAMETER, Some(writable.to_string())),
    ];
    for (key, value) in markers {
        take(&mut definition.properties, key);
        let marker = value.map(|value| (key.to_owned(), value));
        definition.properties.extend(marker);
    }
    Ok(definition.into_record())
}

/// As a record lists them.
pub(crate) fn columns_of(metadata: &Metadata) -> Result<Vec<Column>> {
    let columns = Columns::new(metadata, metadata.current_schema()?)?;
    let listed = (columns.arrow.fields().iter().zip(&columns.fields)).map(|(arrow, field)| {
        let mut column = Column::new(&field.name, hive_type_name(arrow.data_type()));
        column.comment.clone_from(&field.doc);
        column
    });
    Ok(listed.collect())
}

/// Fails if a statement has any of the options that only registering takes.
pub(crate) fn refuse_options(definition: &TableDefinition) -> Result<()> {
    let is_option = |key: &&String| {
        [METADATA_LOCATION, "allow_moved_paths", "writable"].contains(&key.to_lowercase().as_str())
    };
    match definition.properties.keys().find(is_option) {
        Some(key) => Err(Error::invalid(format!(
            "`{key}` is for registering a table that exists"
        ))),
        None => Ok(()),
    }
}

/// Whether the table may have been made in another catalog.
pub(crate) fn is_registered(record: &TableRecord) -> bool {
    writable::of(record).is_some()
        && [CREATED, OWNED_FOLDER]
            .iter()
            .all(|mark| record.parameter(mark).is_none())
}

/// A commit through any catalog but a table's own would fork it.
pub(crate) fn require_writable(record: &TableRecord, metadata_file: &Location) -> Result<()> {
    if record.parameter_is(MOVED, "true") {
        let problem = "it was registered with `allow_moved_paths`, and is read-only";
        return Err(Error::unsupported(problem));
    }
    let stem = metadata_file.file_name().split('.').next();
    let number = stem.and_then(|stem| stem.strip_prefix('v'));
    let is_numbered = number.is_some_and(|number| number.parse::<u64>().is_ok());
    let cause = match writable::of(record) {
        Some(false) => {
            "it has `writable = false`, as a registered table does: another catalog may own it"
        }
        None if is_numbered && record.enclosure.metadata.is_none() => {
            "its metadata file is named as a Hadoop catalog or Paimon names those it owns"
        }
        _ => return Ok(()),
    };
    Err(writable::refusal(record, cause))
}

/// The reverse of [`record_for`].
pub(crate) fn options_of(record: &TableRecord) -> Vec<(&'static str, String)> {
    let flag = |parameter| record.parameter_is(parameter, "true").then_some("true");
    let options = [
        (METADATA_LOCATION, record.parameter(METADATA_LOCATION)),
        ("location", record.storage.location.as_deref()),
        ("allow_moved_paths", flag(MOVED)),
        (writable::OPTION, flag(writable::PARAMETER)),
    ];
    let given = |(key, value): (_, Option<&str>)| Some((key, value?.to_owned()));
    options.into_iter().filter_map(given).collect()
}

fn refuse_layout_clauses(definition: &TableDefinition) -> Result<()> {
    let other_format = definition.format.is_some() && !definition.format_is("iceberg");
    let has_storage = other_format || definition.input_format.is_some();
    let has_serde = definition.serde.is_some() || !definition.serde_properties.is_empty();
    let clauses = [
        ("column list", !definition.columns.is_empty()),
        ("PARTITIONED BY", !definition.partitioning.is_empty()),
        ("PRIMARY KEY", !definition.primary_key.is_empty()),
        ("STORED AS", has_storage),
        ("ROW FORMAT", has_serde),
    ];
    match clauses.into_iter().find(|(_, given)| *given) {
        Some((clause, _)) => Err(Error::invalid(format!(
            "a registered Iceberg table takes no {clause}: its metadata file describes it"
        ))),
        None => Ok(()),
    }
}

fn original_location(metadata: &Metadata, given: Option<Location>) -> Result<Location> {
    let stated = &metadata.location;
    let moved = |problem: String| {
        Error::invalid(format!("its metadata places it at '{stated}', {problem}"))
            .with_help("if the table was copied, add `allow_moved_paths = true`")
    };
    let original =
        Location::parse(stated).map_err(|_| moved("which is not an absolute path".into()))?;
    match given {
        Some(given) if given != original => Err(moved(format!("not at '{given}'"))),
        _ => Ok(original),
    }
}

fn take(options: &mut Properties, key: &str) -> Option<String> {
    let stored = options
        .keys()
        .find(|stored| stored.eq_ignore_ascii_case(key))?;
    options.remove(&stored.clone())
}

fn take_flag(options: &mut Properties, key: &str) -> Result<bool> {
    take(options, key).map_or(Ok(false), |value| {
        (value.to_lowercase().parse())
            .map_err(|_| Error::invalid(format!("`{key}` takes true or false, not '{value}'")))
    })
}
