//! Bulk ingestion: one INSERT or CREATE TABLE AS, over the rows as they arrive.

use std::sync::Arc;

use arrow_flight::sql::{CommandStatementIngest, TableExistsOption, TableNotExistOption};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::{future, stream};
use lakelet_core::{Error, ErrorKind, Result};
use lakelet_engine::{Session, quoted};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tonic::Status;

use super::parameters::Decoder;
use crate::clients::Visit;
use crate::queries::{Queries, Started};
use crate::status::{Reply, malformed, status_of};

const ROWS: &str = "ingested rows";

/// Gives the number of rows.
pub(super) async fn run(
    asked: CommandStatementIngest,
    mut decoder: Decoder,
    client: Visit,
    queries: &Arc<Queries>,
) -> Reply<Option<u64>> {
    if asked.temporary || asked.transaction_id.is_some() {
        return Err(Status::unimplemented(
            "rows cannot be ingested in a transaction, or into a temporary table",
        ));
    }
    let mut next = decoder.next().await?;
    let schema = decoder
        .schema()
        .ok_or_else(|| malformed("its rows have no columns"))?;
    let session = client.session.fork();
    let sql = statement(&asked, &schema, &session)
        .await
        .map_err(status_of)?;
    let (sender, receiver) = mpsc::channel(1);
    let arriving = Arc::new(Arriving {
        schema: Arc::clone(&schema),
        batches: Mutex::new(Some(receiver)),
    });
    let table = StreamingTable::try_new(schema, vec![arriving])
        .map_err(|error| status_of(Error::from(error)))?;
    session.register(ROWS, Arc::new(table));

    // This ends with the call, so a client that goes away never seems to have sent all.
    let receive = async move {
        loop {
            let is_last = next.is_none();
            if sender.send(next).await.is_err() || is_last {
                return future::pending().await;
            }
            next = decoder.next().await?;
        }
    };
    tokio::select! {
        failure = receive => failure,
        started = queries.start_in(session, client, sql.into(), None) => match started? {
            Started::Done { changed, .. } => Ok(changed),
            Started::Planned(_) => Err(Status::internal("an ingestion gave rows")),
        },
    }
}

async fn statement(
    asked: &CommandStatementIngest,
    schema: &SchemaRef,
    session: &Session,
) -> Result<String> {
    session.execute("SET lakelet.dialect = 'lakelet'").await?;
    if asked.catalog.is_some() && asked.schema.is_none() {
        return Err(Error::invalid(
            "an ingestion that names a catalog must name a schema too",
        ));
    }
    let parts = asked
        .catalog
        .iter()
        .chain(&asked.schema)
        .chain([&asked.table]);
    let table = Vec::from_iter(parts.map(|part| quoted(part))).join(".");
    let exists = match session.describe(&format!("SELECT * FROM {table}")).await {
        Err(error) if error.kind() == ErrorKind::NotFound => false,
        found => found.map(|_| true)?,
    };
    let rules = asked.table_definition_options.unwrap_or_default();
    let options = Vec::from_iter(
        asked
            .options
            .iter()
            .map(|(key, value)| format!("{} = '{}'", quoted(key), value.replace('\'', "''"))),
    );
    let with = if options.is_empty() {
        String::new()
    } else {
        format!(" WITH ({})", options.join(", "))
    };
    let start = match (exists, rules.if_exists(), rules.if_not_exist()) {
        (true, TableExistsOption::Replace, _) => {
            format!("CREATE OR REPLACE TABLE {table}{with} AS")
        }
        (true, TableExistsOption::Fail | TableExistsOption::Unspecified, _)
        | (false, _, TableNotExistOption::Create) => {
            format!("CREATE TABLE {table}{with} AS")
        }
        _ => {
            let columns = Vec::from_iter(schema.fields().iter().map(|field| quoted(field.name())));
            format!("INSERT INTO {table} ({})", columns.join(", "))
        }
    };
    Ok(format!("{start} SELECT * FROM {}", quoted(ROWS)))
}

/// `None` follows the last batch.
#[derive(Debug)]
struct Arriving {
    schema: SchemaRef,
    batches: Mutex<Option<mpsc::Receiver<Option<RecordBatch>>>>,
}

impl PartitionStream for Arriving {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let next = async |batches: Option<mpsc::Receiver<_>>| {
            let mut batches = batches
                .ok_or_else(|| Error::unavailable("the rows would have to be sent again"))?;
            let batch: Option<RecordBatch> = batches
                .recv()
                .await
                .ok_or_else(|| Error::unavailable("the client did not send all its rows"))?;
            Ok(batch.map(|batch| (batch, Some(batches))))
        };
        Box::pin(RecordBatchStreamAdapter::new(
            Arc::clone(&self.schema),
            stream::try_unfold(self.batches.lock().take(), next),
        ))
    }
}
