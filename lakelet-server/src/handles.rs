//! What a session keeps between calls: prepared statements, and queries that can be fetched or
//! cancelled. A handle means nothing in another session.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use bytes::Bytes;
use datafusion::arrow::array::RecordBatch;
use tokio_util::sync::CancellationToken;
use tonic::Status;

use crate::query::Planned;
use crate::status::Reply;

const MAX_PREPARED: usize = 1_000;

/// Beyond this many queries that wait to be fetched, the oldest is forgotten.
const MAX_PLANNED: usize = 64;

#[derive(Default)]
pub(crate) struct Handles {
    prepared: HashMap<u64, Prepared>,
    planned: BTreeMap<u64, Planned>,
    running: HashMap<u64, CancellationToken>,
}

#[derive(Clone)]
pub(crate) struct Prepared {
    pub(crate) sql: Arc<str>,
    pub(crate) parameters: Option<RecordBatch>,
}

impl Handles {
    pub(crate) fn prepare(&mut self, id: u64, sql: Arc<str>) -> Reply<Bytes> {
        if self.prepared.len() >= MAX_PREPARED {
            let problem = format!("the session has {MAX_PREPARED} prepared statements; close some");
            return Err(Status::resource_exhausted(problem));
        }
        let parameters = None;
        self.prepared.insert(id, Prepared { sql, parameters });
        Ok(handle_of(id))
    }

    pub(crate) fn prepared(&mut self, handle: &[u8]) -> Reply<&mut Prepared> {
        (self.prepared.get_mut(&id_of(handle)))
            .ok_or_else(|| Status::not_found("the session has no such prepared statement"))
    }

    pub(crate) fn close_prepared(&mut self, handle: &[u8]) {
        self.prepared.remove(&id_of(handle));
    }

    pub(crate) fn keep_planned(&mut self, planned: Planned) -> Bytes {
        if self.planned.len() >= MAX_PLANNED {
            self.planned.pop_first();
        }
        let id = planned.query.id;
        self.planned.insert(id, planned);
        handle_of(id)
    }

    pub(crate) fn take_planned(&mut self, handle: &[u8]) -> Reply<Planned> {
        let planned = self.planned.remove(&id_of(handle)).ok_or_else(|| {
            Status::not_found("the session has no such query, or it has been fetched or cancelled")
        })?;
        (self.running).insert(planned.query.id, planned.query.cancelled.clone());
        Ok(planned)
    }

    pub(crate) fn forget_running(&mut self, id: u64) {
        self.running.remove(&id);
    }

    /// False if the query has ended already.
    pub(crate) fn cancel(&mut self, handle: &[u8]) -> bool {
        let id = id_of(handle);
        let running = self.running.get(&id).inspect(|query| query.cancel());
        running.is_some() || self.planned.remove(&id).is_some()
    }
}

fn handle_of(id: u64) -> Bytes {
    Bytes::copy_from_slice(&id.to_be_bytes())
}

/// No statement has the id 0.
fn id_of(handle: &[u8]) -> u64 {
    handle.try_into().map_or(0, u64::from_be_bytes)
}
