//! The calls of Arrow Flight SQL.

mod actions;
mod browsing;
mod ingestion;
mod parameters;
mod results;
mod server_info;

use std::sync::Arc;

use arrow_flight::flight_service_server::FlightService;
use arrow_flight::sql::{
    Any, Command, DoPutPreparedStatementResult, DoPutUpdateResult, ProstMessageExt,
    TicketStatementQuery,
};
use arrow_flight::{
    Action, ActionType, Criteria, Empty, FlightData, FlightDescriptor, FlightInfo,
    HandshakeRequest, HandshakeResponse, PollInfo, PutResult, SchemaResult, Ticket,
};
use bytes::Bytes;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::Schema;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, future, stream};
use prost::Message;
use tonic::{Request, Response, Status, Streaming};

use crate::clients::Visit;
use crate::handles::Prepared;
use crate::queries::{Fetched, Queries, Started};
use crate::status::{Reply, malformed};

type Replies<T> = BoxStream<'static, Reply<T>>;

pub(crate) struct FlightSql {
    queries: Arc<Queries>,
}

impl FlightSql {
    pub(crate) fn new(queries: Arc<Queries>) -> Self {
        Self { queries }
    }

    /// A statement that is no query runs here and now, since clients need not fetch its result.
    async fn plan(
        &self,
        client: Visit,
        sql: Arc<str>,
        parameters: Option<RecordBatch>,
    ) -> Reply<FlightInfo> {
        let ticket = |statement_handle| {
            let ticket = TicketStatementQuery { statement_handle };
            ticket.as_any().encode_to_vec()
        };
        match self.queries.start(client.clone(), sql, parameters).await? {
            Started::Planned(planned) => {
                let schema = planned.rows.schema();
                let handle = client.handles.lock().keep_planned(planned);
                results::info(&results::sent_schema(&schema), ticket(handle))
            }
            Started::Done { changed, notices } => {
                Ok(results::info(&Schema::empty(), ticket(Bytes::new()))?
                    .with_total_records(count(changed))
                    .with_app_metadata(results::encoded_notices(notices)))
            }
        }
    }

    async fn update(
        &self,
        client: Visit,
        sql: Arc<str>,
        parameters: Option<RecordBatch>,
    ) -> Reply<Vec<u8>> {
        let changed = match self.queries.start(client.clone(), sql, parameters).await? {
            Started::Done { changed, .. } => changed,
            Started::Planned(planned) => {
                let rows = self.queries.fetch(client, planned);
                rows.try_for_each(|_| future::ok(())).await.map(|()| None)?
            }
        };
        let record_count = count(changed).max(0);
        Ok(DoPutUpdateResult { record_count }.encode_to_vec())
    }
}

#[async_trait::async_trait]
impl FlightService for FlightSql {
    type HandshakeStream = Replies<HandshakeResponse>;
    type ListFlightsStream = Replies<FlightInfo>;
    type DoGetStream = Replies<FlightData>;
    type DoPutStream = Replies<PutResult>;
    type DoExchangeStream = Replies<FlightData>;
    type DoActionStream = Replies<arrow_flight::Result>;
    type ListActionsStream = Replies<ActionType>;

    /// Its work is done in the headers, as for any call.
    async fn handshake(
        &self,
        _: Request<Streaming<HandshakeRequest>>,
    ) -> Reply<Response<Self::HandshakeStream>> {
        Ok(replies([HandshakeResponse::default()]))
    }

    async fn get_flight_info(
        &self,
        request: Request<FlightDescriptor>,
    ) -> Reply<Response<FlightInfo>> {
        let (client, descriptor) = opened(request)?;
        let info = match command(&descriptor.cmd)? {
            Command::CommandStatementQuery(asked) => {
                self.plan(client, asked.query.into(), None).await?
            }
            Command::CommandPreparedStatementQuery(asked) => {
                let prepared = prepared(&client, &asked.prepared_statement_handle)?;
                self.plan(client, prepared.sql, prepared.parameters).await?
            }
            other => results::info(browsing::schema(&other)?.as_ref(), descriptor.cmd.to_vec())?,
        };
        Ok(Response::new(info.with_descriptor(descriptor)))
    }

    async fn get_schema(
        &self,
        request: Request<FlightDescriptor>,
    ) -> Reply<Response<SchemaResult>> {
        let (client, descriptor) = opened(request)?;
        let sql = match command(&descriptor.cmd)? {
            Command::CommandStatementQuery(asked) => asked.query.into(),
            Command::CommandPreparedStatementQuery(asked) => {
                prepared(&client, &asked.prepared_statement_handle)?.sql
            }
            other => {
                let schema = results::encoded(browsing::schema(&other)?.as_ref())?;
                return Ok(Response::new(SchemaResult { schema }));
            }
        };
        let schema = results::encoded_columns(&self.queries.describe(&client, &sql).await?)?;
        Ok(Response::new(SchemaResult { schema }))
    }

    async fn do_get(&self, request: Request<Ticket>) -> Reply<Response<Self::DoGetStream>> {
        let (client, ticket) = opened(request)?;
        let (schema, batches) = match command(&ticket.ticket)? {
            Command::TicketStatementQuery(ticket) if ticket.statement_handle.is_empty() => {
                (Arc::new(Schema::empty()), stream::empty().boxed())
            }
            Command::TicketStatementQuery(ticket) => {
                let handle = ticket.statement_handle;
                let planned = client.handles.lock().take_planned(&handle)?;
                let schema = results::sent_schema(&planned.rows.schema());
                (schema, self.queries.fetch(client, planned))
            }
            other => {
                let schema = browsing::schema(&other)?;
                let subject = other.type_url().to_owned();
                let rows = browsing::rows(other, &client.session);
                let batch = self.queries.aside(&client, &subject, rows).await?;
                (schema, stream::iter([Ok(Fetched::Rows(batch))]).boxed())
            }
        };
        Ok(Response::new(results::messages(schema, batches)))
    }

    async fn do_put(
        &self,
        request: Request<Streaming<FlightData>>,
    ) -> Reply<Response<Self::DoPutStream>> {
        let (client, mut messages) = opened(request)?;
        let first = messages.message().await?;
        let mut first = first.ok_or_else(|| malformed("it is empty"))?;
        let descriptor =
            (first.flight_descriptor.take()).ok_or_else(|| malformed("it has no command"))?;
        let messages = stream::iter([Ok(first)]).chain(messages);
        let answer = match command(&descriptor.cmd)? {
            Command::CommandStatementUpdate(asked) => {
                self.update(client, asked.query.into(), None).await?
            }
            Command::CommandPreparedStatementUpdate(asked) => {
                let prepared = prepared(&client, &asked.prepared_statement_handle)?;
                let parameters = parameters::read(messages).await?.or(prepared.parameters);
                self.update(client, prepared.sql, parameters).await?
            }
            Command::CommandPreparedStatementQuery(asked) => {
                let handle = asked.prepared_statement_handle;
                let parameters = parameters::read(messages).await?;
                client.handles.lock().prepared(&handle)?.parameters = parameters;
                let result = DoPutPreparedStatementResult {
                    prepared_statement_handle: Some(handle),
                };
                result.encode_to_vec()
            }
            Command::CommandStatementIngest(asked) => {
                let changed = ingestion::run(
                    asked,
                    parameters::Decoder::streaming(messages),
                    client,
                    &self.queries,
                )
                .await?;
                DoPutUpdateResult {
                    record_count: count(changed).max(0),
                }
                .encode_to_vec()
            }
            other => return Err(unsupported(other.type_url())),
        };
        let app_metadata = answer.into();
        Ok(replies([PutResult { app_metadata }]))
    }

    async fn do_action(&self, request: Request<Action>) -> Reply<Response<Self::DoActionStream>> {
        let (client, action) = opened(request)?;
        let answer = actions::run(&action, client, &self.queries).await?;
        Ok(replies(answer.map(arrow_flight::Result::new)))
    }

    async fn list_actions(&self, _: Request<Empty>) -> Reply<Response<Self::ListActionsStream>> {
        Ok(replies(actions::list()))
    }

    async fn list_flights(&self, _: Request<Criteria>) -> Reply<Response<Self::ListFlightsStream>> {
        Err(unsupported("ListFlights"))
    }

    async fn poll_flight_info(&self, _: Request<FlightDescriptor>) -> Reply<Response<PollInfo>> {
        Err(unsupported("PollFlightInfo"))
    }

    async fn do_exchange(
        &self,
        _: Request<Streaming<FlightData>>,
    ) -> Reply<Response<Self::DoExchangeStream>> {
        Err(unsupported("DoExchange"))
    }
}

fn opened<T>(request: Request<T>) -> Reply<(Visit, T)> {
    let (_, mut extensions, message) = request.into_parts();
    let missing = || Status::internal("the call has no session");
    Ok((extensions.remove().ok_or_else(missing)?, message))
}

fn prepared(client: &Visit, handle: &[u8]) -> Reply<Prepared> {
    client.handles.lock().prepared(handle).cloned()
}

fn command(bytes: &[u8]) -> Reply<Command> {
    Command::try_from(Any::decode(bytes).map_err(malformed)?).map_err(malformed)
}

fn replies<T: Send + 'static>(items: impl IntoIterator<Item = T>) -> Response<Replies<T>> {
    Response::new(stream::iter(Vec::from_iter(items)).map(Ok).boxed())
}

/// As Flight spells it, with -1 for "not known".
fn count(rows: Option<u64>) -> i64 {
    rows.and_then(|rows| rows.try_into().ok()).unwrap_or(-1)
}

fn unsupported(call: &str) -> Status {
    let name = call.rsplit('.').next().unwrap_or_default();
    Status::unimplemented(format!("`{name:.80}` is not supported"))
}
