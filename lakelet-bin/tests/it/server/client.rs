//! A Flight SQL client that gives rows as text.

use std::sync::{Arc, Mutex};

use arrow_flight::FlightInfo;
use arrow_flight::decode::{DecodedPayload, FlightRecordBatchStream};
use arrow_flight::error::FlightError;
use arrow_flight::sql::client::FlightSqlServiceClient;
use datafusion::arrow::array::RecordBatch;
use futures::TryStreamExt;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Status};

use crate::lake::cells;

/// Clones share a connection, and so a session.
#[derive(Clone)]
pub struct Client {
    flight: FlightSqlServiceClient<Channel>,
    notices: Arc<Mutex<Vec<String>>>,
}

pub async fn channel_to(address: &str) -> Channel {
    let endpoint = Endpoint::from_shared(format!("http://{address}")).unwrap();
    endpoint.connect().await.unwrap()
}

impl Client {
    pub async fn connect(address: &str) -> Self {
        Self {
            flight: FlightSqlServiceClient::new(channel_to(address).await),
            notices: Arc::default(),
        }
    }

    pub fn flight(&self) -> FlightSqlServiceClient<Channel> {
        self.flight.clone()
    }

    pub fn with_header(mut self, authorization: &str) -> Self {
        self.flight.set_header("authorization", authorization);
        self
    }

    pub fn with_cookie(mut self, cookie: &str) -> Self {
        self.flight.set_header("cookie", cookie);
        self
    }

    /// Those that [`Self::execute`] has been sent so far.
    pub fn take_notices(&self) -> Vec<String> {
        std::mem::take(&mut self.notices.lock().unwrap())
    }

    fn keep_notices(&self, app_metadata: &[u8]) {
        if !app_metadata.is_empty() {
            let notices: Vec<String> = serde_json::from_slice(app_metadata).unwrap();
            self.notices.lock().unwrap().extend(notices);
        }
    }

    pub async fn log_in(mut self, user: &str, password: &str) -> Result<Self, FlightError> {
        self.flight.handshake(user, password).await.map(|_| self)
    }

    pub async fn plan(&self, sql: &str) -> Result<FlightInfo, Status> {
        Ok(self.flight().execute(sql.to_owned(), None).await?)
    }

    pub async fn fetch(&self, info: &FlightInfo) -> Result<FlightRecordBatchStream, Status> {
        Ok(self
            .flight()
            .do_get(info.endpoint[0].ticket.clone().unwrap())
            .await?)
    }

    pub async fn start(&self, sql: &str) -> FlightRecordBatchStream {
        self.fetch(&self.plan(sql).await.unwrap()).await.unwrap()
    }

    /// `None` for a statement that is no query.
    pub async fn execute(&self, sql: &str) -> Result<Option<Vec<RecordBatch>>, Status> {
        let info = self.plan(sql).await?;
        self.keep_notices(&info.app_metadata);
        let mut messages = self.fetch(&info).await?.into_inner();
        let mut batches = Vec::new();
        while let Some(message) = messages.try_next().await? {
            self.keep_notices(&message.inner.app_metadata);
            if let DecodedPayload::RecordBatch(batch) = message.payload {
                batches.push(batch);
            }
        }
        Ok((!info.try_decode_schema().unwrap().fields().is_empty()).then_some(batches))
    }

    pub async fn rows_of(&self, info: Result<FlightInfo, FlightError>) -> Vec<String> {
        let batches = self.fetch(&info.unwrap()).await.unwrap();
        as_text(&batches.try_collect::<Vec<_>>().await.unwrap())
    }

    pub async fn rows(&self, sql: &str) -> Vec<String> {
        let batches = self.execute(sql).await;
        as_text(
            &batches
                .unwrap_or_else(|error| panic!("{sql}\n{error}"))
                .unwrap_or_default(),
        )
    }

    pub async fn fails(&self, sql: &str, code: Code, words: &str) {
        assert_status(self.execute(sql).await.expect_err(sql), code, words);
    }
}

fn as_text(batches: &[RecordBatch]) -> Vec<String> {
    batches
        .iter()
        .flat_map(cells)
        .map(|row| row.join(" "))
        .collect()
}

#[track_caller]
pub fn assert_status(error: impl Into<Status>, code: Code, words: &str) {
    let status = error.into();
    assert!(
        status.code() == code && status.message().contains(words),
        "{status:?}"
    );
}

/// Reads on to the error that the rows must end with.
pub async fn failure_of(mut rows: FlightRecordBatchStream) -> FlightError {
    loop {
        match rows.try_next().await {
            Ok(batch) => assert!(batch.is_some(), "the rows ended without an error"),
            Err(error) => return error,
        }
    }
}
