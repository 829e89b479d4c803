//! Changes the parameters of tables and partitions, and sends the rest back as it was received.

use hive_metastore as hms;
use lakelet_core::metastore::{PartitionRecord, SwapOutcome, TableRecord, partition_name};
use pilota::FastStr;

use crate::client::{Client, Failure};
use crate::records;
use crate::thrift::calls::{self, Thrown};
use crate::thrift::verbatim::{REPLY, RawStruct, Verbatim};

/// The argument of both calls that holds the new records.
const NEW_RECORDS: i16 = 3;

/// Without it the server lists the folder, to count its files anew.
const DO_NOT_UPDATE_STATS: (FastStr, FastStr) = (
    FastStr::from_static_str("DO_NOT_UPDATE_STATS"),
    FastStr::from_static_str("true"),
);

/// Applies the edits of `table` to `stored`, which has just been fetched.
pub(crate) async fn swap_table(
    client: &Client,
    mut stored: RawStruct,
    table: &TableRecord,
    key: &str,
    expected: &str,
) -> Result<SwapOutcome, Failure> {
    // Older servers ignore the expected value, so it is compared here too.
    let current = records::read_map(stored.decoded::<hms::Table>().await?.parameters);
    let Some(parameters) = table.swapped_parameters(&current, key, expected) else {
        return Ok(SwapOutcome::Conflict);
    };
    let mut properties = vec![DO_NOT_UPDATE_STATS];
    // The server refuses to check a parameter that the new record lacks.
    if parameters.contains_key(key) && current.contains_key(key) {
        properties.push(("expected_parameter_key".into(), FastStr::new(key)));
        properties.push(("expected_parameter_value".into(), FastStr::new(expected)));
    }
    let edit = hms::Table {
        parameters: records::write_map(&parameters),
        temporary: None,
        ..Default::default()
    };
    stored.overlay(RawStruct::of(&edit).await?);

    let call = calls::AlterTable {
        dbname: FastStr::new(&table.database),
        tbl_name: FastStr::new(&table.name),
        new_tbl: hms::Table::default(),
        environment_context: hms::EnvironmentContext {
            properties: Some(properties.into_iter().collect()),
        },
    };
    let mut call = Verbatim::new(&call).await?;
    call.arguments.set_child(NEW_RECORDS, &stored);
    match client.write(&call).await {
        Ok(_) => Ok(SwapOutcome::Applied),
        Err(Failure::Exception(exception))
            if exception.message.contains("The table has been modified") =>
        {
            Ok(SwapOutcome::Conflict)
        }
        Err(failure) if failure.is(Thrown::Other) => Ok(SwapOutcome::Unknown(failure.into())),
        Err(Failure::NoAnswer(error)) => Ok(SwapOutcome::Unknown(error)),
        Err(failure) => Err(failure),
    }
}

/// Applies the edits of as many partitions as one call takes.
pub(crate) async fn update_partitions(
    client: &Client,
    table: &TableRecord,
    partitions: &[PartitionRecord],
) -> Result<(), Failure> {
    let keys = table.partition_keys.iter();
    let keys = Vec::from_iter(keys.map(|key| key.name.to_lowercase()));
    let name = |partition: &PartitionRecord| partition_name(keys.iter().zip(&partition.values));
    let fetch = calls::GetPartitionsByNames {
        db_name: FastStr::new(&table.database),
        tbl_name: FastStr::new(&table.name),
        names: partitions.iter().map(name).map(FastStr::from).collect(),
    };
    let result = client.read(&Verbatim::new(&fetch).await?).await?;

    let mut updated = Vec::new();
    for mut stored in result.children(REPLY).await? {
        let current = records::read_partition(stored.decoded().await?);
        let is_same = |edited: &&PartitionRecord| edited.values == current.values;
        if let Some(edited) = partitions.iter().find(is_same) {
            let edit = hms::Partition {
                parameters: records::write_map(&edited.updated_parameters(&current.parameters)),
                ..Default::default()
            };
            stored.overlay(RawStruct::of(&edit).await?);
            updated.push(stored);
        }
    }
    if updated.is_empty() {
        return Ok(());
    }

    let call = calls::AlterPartitions {
        db_name: fetch.db_name,
        tbl_name: fetch.tbl_name,
        new_parts: Vec::new(),
        environment_context: hms::EnvironmentContext {
            properties: Some([DO_NOT_UPDATE_STATS].into()),
        },
    };
    let mut call = Verbatim::new(&call).await?;
    call.arguments.set_children(NEW_RECORDS, &updated);
    client.write(&call).await.map(drop)
}
