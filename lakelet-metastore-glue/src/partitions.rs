//! Finds a table's partitions in as few round trips as Glue allows.

use std::collections::HashSet;

use aws_sdk_glue::operation::get_partitions::builders::GetPartitionsFluentBuilder as Listing;
use aws_sdk_glue::types::{Partition, PartitionValueList, Segment};
use futures::future::try_join_all;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use lakelet_core::metastore::{Column, PartitionFilter};
use lakelet_core::{Error, ErrorKind, Result};

use crate::expression::expression;
use crate::tables::Address;

/// The most that Glue gives in a page, or takes in `BatchGetPartition`.
const PARTITIONS_PER_CALL: usize = 1000;
/// Glue allows 10, but throttles an account's calls together.
const PARALLEL_CALLS: i32 = 8;

/// The whole records of the partitions that pass a filter.
pub(crate) async fn matching(
    table: &Address<'_>,
    keys: &[Column],
    filter: &PartitionFilter,
) -> Result<Vec<Partition>> {
    if let Some(expression) = expression(filter.condition(), keys) {
        match narrowed(table, listing(table).expression(expression), filter).await {
            // A key is named like a keyword, or a value (such as NULL's) is not of its key's type.
            Err(error) if error.kind() == ErrorKind::Invalid => {}
            outcome => return outcome,
        }
    }
    narrowed(table, listing(table), filter).await
}

/// The values of every partition.
pub(crate) async fn values(table: &Address<'_>) -> Result<Vec<Vec<String>>> {
    let listing = listing(table).exclude_column_schema(true);
    let (mut partitions, has_more) = first_page(table, &listing).await?;
    if has_more {
        partitions = in_segments(table, &listing).await?;
    }
    let values = partitions.into_iter().map(|partition| partition.values);
    Ok(values.map(Option::unwrap_or_default).collect())
}

pub(crate) async fn any_exists(table: &Address<'_>) -> Result<bool> {
    let (partitions, has_more) = first_page(table, &listing(table).max_results(1)).await?;
    Ok(has_more || !partitions.is_empty())
}

fn listing(table: &Address<'_>) -> Listing {
    (table.client.glue.get_partitions())
        .set_catalog_id(table.client.catalog_id.clone())
        .database_name(&table.database)
        .table_name(&table.table)
        .max_results(PARTITIONS_PER_CALL as i32)
}

async fn narrowed(
    table: &Address<'_>,
    listing: Listing,
    filter: &PartitionFilter,
) -> Result<Vec<Partition>> {
    let (mut sample, has_more) = first_page(table, &listing).await?;
    let listed = sample.len();
    filter.retain(&mut sample, Partition::values);
    if !has_more {
        return Ok(sample);
    }
    // Columns are most of a record. If few partitions pass, only theirs are worth fetching.
    let few_pass = sample.len() * 4 < listed;
    let mut partitions = in_segments(table, &listing.exclude_column_schema(few_pass)).await?;
    filter.retain(&mut partitions, Partition::values);
    if few_pass {
        return with_columns(table, &partitions).await;
    }
    Ok(partitions)
}

/// Also says whether there are more pages. Most listings have none, and so take this one call.
async fn first_page(table: &Address<'_>, listing: &Listing) -> Result<(Vec<Partition>, bool)> {
    let page = table.client.repeatable(|| listing.clone().send()).await?;
    let has_more = page.next_token.is_some_and(|token| !token.is_empty());
    Ok((page.partitions.unwrap_or_default(), has_more))
}

/// The whole of a listing, from its start.
async fn in_segments(table: &Address<'_>, listing: &Listing) -> Result<Vec<Partition>> {
    let segments = (0..PARALLEL_CALLS).map(|number| segment(table, listing, number).boxed());
    let segments = try_join_all(segments.collect::<Vec<_>>()).await?;
    // A server that ignores segments would give each partition, and so each row, many times.
    let mut seen = HashSet::new();
    let is_new = |partition: &Partition| seen.insert(partition.values.clone());
    Ok(segments.into_iter().flatten().filter(is_new).collect())
}

async fn segment(table: &Address<'_>, listing: &Listing, number: i32) -> Result<Vec<Partition>> {
    let segment = Segment::builder()
        .segment_number(number)
        .total_segments(PARALLEL_CALLS);
    let segment = segment.build().map_err(Error::internal)?;
    let listing = listing.clone().segment(segment);
    let send = |token| listing.clone().set_next_token(token).send();
    let pages = table.client.pages(send, |page| {
        (page.partitions.unwrap_or_default(), page.next_token)
    });
    pages.await
}

async fn with_columns(table: &Address<'_>, partitions: &[Partition]) -> Result<Vec<Partition>> {
    let batches = partitions.chunks(PARTITIONS_PER_CALL);
    let fetches: Vec<_> = batches.map(|batch| fetch(table, batch).boxed()).collect();
    let fetches = stream::iter(fetches).buffered(PARALLEL_CALLS as usize);
    fetches.try_concat().await
}

/// Glue may answer for only part of a batch, and name the rest to be asked for again.
async fn fetch(table: &Address<'_>, batch: &[Partition]) -> Result<Vec<Partition>> {
    let key = |partition: &Partition| {
        let key = PartitionValueList::builder().set_values(partition.values.clone());
        key.build().map_err(Error::corrupt)
    };
    let mut wanted = batch.iter().map(key).collect::<Result<Vec<_>>>()?;
    let mut fetched = Vec::new();
    let mut backoff = table.client.backoff();
    while !wanted.is_empty() {
        let asked = wanted.len();
        let request = (table.client.glue.batch_get_partition())
            .set_catalog_id(table.client.catalog_id.clone())
            .database_name(&table.database)
            .table_name(&table.table)
            .set_partitions_to_get(Some(wanted));
        let reply = table.client.repeatable(|| request.clone().send()).await?;
        fetched.extend(reply.partitions.unwrap_or_default());
        wanted = reply.unprocessed_keys.unwrap_or_default();
        if wanted.len() < asked {
            backoff = table.client.backoff();
        } else if !backoff.wait().await {
            let cause = Error::unavailable(format!("{asked} partitions were left unprocessed"));
            return Err(table.client.parties().throttled(cause).into());
        }
    }
    Ok(fetched)
}
