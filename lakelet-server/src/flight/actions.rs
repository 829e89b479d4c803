//! Preparing statements, cancelling queries, and the session's own actions.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_flight::sql::{
    ActionCancelQueryRequest, ActionCancelQueryResult, ActionClosePreparedStatementRequest,
    ActionCreatePreparedStatementRequest, ActionCreatePreparedStatementResult, Any, Command,
    ProstMessageExt,
};
use arrow_flight::{
    Action, ActionType, CancelFlightInfoRequest, CancelFlightInfoResult, CancelStatus, FlightInfo,
};
use datafusion::arrow::datatypes::{DataType, Field, Fields, Schema};
use prost::Message;
use tonic::Status;

use super::{command, results, unsupported};
use crate::clients::Visit;
use crate::queries::Queries;
use crate::status::{Reply, malformed};

const ACTIONS: [(&str, &str); 7] = [
    ("CreatePreparedStatement", "Prepares a statement"),
    ("ClosePreparedStatement", "Forgets a prepared statement"),
    ("CancelFlightInfo", "Cancels a query"),
    ("CancelQuery", "Cancels a query, for older clients"),
    ("GetSessionOptions", "Gives the current catalog and schema"),
    ("SetSessionOptions", "Sets the current catalog or schema"),
    ("CloseSession", "Ends the session"),
];

pub(super) fn list() -> [ActionType; ACTIONS.len()] {
    ACTIONS.map(|(name, description)| ActionType {
        r#type: name.into(),
        description: description.into(),
    })
}

pub(super) async fn run(
    action: &Action,
    client: Visit,
    queries: &Arc<Queries>,
) -> Reply<Option<Vec<u8>>> {
    let body = action.body.as_ref();
    Ok(Some(match action.r#type.as_str() {
        "CreatePreparedStatement" => prepare(unpacked(body)?, &client, queries).await?,
        "ClosePreparedStatement" => {
            let request: ActionClosePreparedStatementRequest = unpacked(body)?;
            (client.handles.lock()).close_prepared(&request.prepared_statement_handle);
            return Ok(None);
        }
        "CancelFlightInfo" => {
            let request = CancelFlightInfoRequest::decode(body).map_err(malformed)?;
            let status = cancel(&request.info.unwrap_or_default(), &client)?;
            CancelFlightInfoResult::new(status).encode_to_vec()
        }
        "CancelQuery" => {
            let request: ActionCancelQueryRequest = unpacked(body)?;
            let info = FlightInfo::decode(request.info).map_err(malformed)?;
            let result = cancel(&info, &client)?.into();
            ActionCancelQueryResult { result }.as_any().encode_to_vec()
        }
        "GetSessionOptions" => {
            let (catalog, schema) = client.session.current_schema();
            let values = [("catalog", catalog), ("schema", Some(schema))];
            let values = values.map(|(name, text)| (name.to_owned(), OptionValue { text }));
            let values = BTreeMap::from(values);
            Options { values }.encode_to_vec()
        }
        "SetSessionOptions" => {
            set_options(Options::decode(body).map_err(malformed)?, client, queries).await?;
            Vec::new()
        }
        "CloseSession" => {
            client.ended.cancel();
            Closed { status: 1 }.encode_to_vec()
        }
        other => return Err(unsupported(other)),
    }))
}

async fn prepare(
    request: ActionCreatePreparedStatementRequest,
    client: &Visit,
    queries: &Queries,
) -> Reply<Vec<u8>> {
    let statement = queries.describe(client, &request.query).await?;
    // Text compares with anything, so it stands for a type that is not known.
    let parameter = |(position, known): (usize, &Option<DataType>)| {
        let data_type = known.clone().unwrap_or(DataType::Utf8);
        Field::new(format!("${}", position + 1), data_type, true)
    };
    let parameters = Fields::from_iter(statement.parameters.iter().enumerate().map(parameter));
    let prepared = ActionCreatePreparedStatementResult {
        dataset_schema: results::encoded_columns(&statement)?,
        parameter_schema: results::encoded(&Schema::new(parameters))?,
        prepared_statement_handle: (client.handles.lock())
            .prepare(queries.new_id(), request.query.into())?,
    };
    Ok(prepared.as_any().encode_to_vec())
}

fn cancel(info: &FlightInfo, client: &Visit) -> Reply<CancelStatus> {
    let endpoint = info.endpoint.first();
    let ticket = endpoint.and_then(|endpoint| endpoint.ticket.as_ref());
    let ticket = ticket.ok_or_else(|| malformed("it has no ticket"))?;
    Ok(match command(&ticket.ticket)? {
        Command::TicketStatementQuery(query)
            if client.handles.lock().cancel(&query.statement_handle) =>
        {
            CancelStatus::Cancelled
        }
        _ => CancelStatus::NotCancellable,
    })
}

/// They come in the order of their names, so the catalog is set before its schema.
async fn set_options(options: Options, client: Visit, queries: &Arc<Queries>) -> Reply<()> {
    let quoted = |name: &str| format!("\"{}\"", name.replace('"', "\"\""));
    for (name, value) in options.values {
        let sql = match (name.as_str(), value.text, client.session.current_schema().0) {
            ("catalog", Some(catalog), _) => format!("USE CATALOG {}", quoted(&catalog)),
            ("schema", Some(schema), Some(catalog)) => {
                format!("USE {}.{}", quoted(&catalog), quoted(&schema))
            }
            _ => {
                return Err(Status::invalid_argument(
                    "the options of a session are `catalog` and `schema`, as text; use SET for others",
                ));
            }
        };
        queries.start(client.clone(), sql.into(), None).await?;
    }
    Ok(())
}

fn unpacked<M: ProstMessageExt>(body: &[u8]) -> Reply<M> {
    let packed = Any::decode(body).map_err(malformed)?;
    let message = packed.unpack().map_err(malformed)?;
    message.ok_or_else(|| malformed("it belongs to another action"))
}

// `arrow-flight` lacks the messages of sessions.

#[derive(Message)]
struct Options {
    #[prost(btree_map = "string, message", tag = "1")]
    values: BTreeMap<String, OptionValue>,
}

#[derive(Message, PartialEq)]
struct OptionValue {
    #[prost(string, optional, tag = "1")]
    text: Option<String>,
}

#[derive(Message)]
struct Closed {
    #[prost(int32, tag = "1")]
    status: i32,
}
