//! The Arrow C stream interface, in Python's capsules. Neither direction copies a value.

#![expect(unsafe_code, reason = "a capsule holds a bare pointer")]

use std::ffi::CStr;
use std::sync::Arc;

use datafusion::arrow::array::ffi_stream::{ArrowArrayStreamReader, FFI_ArrowArrayStream};
use datafusion::arrow::array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::error::ArrowError;
use lakelet_core::{Context, Error, Result};
use pyo3::exceptions::{PyKeyboardInterrupt, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::batches::{Batches, Query};
use crate::errors::{OrRaise, raised};
use crate::process::Unforked;

const NAME: &CStr = c"arrow_array_stream";
const METHOD: &str = "__arrow_c_stream__";

/// All the batches of an object that has the interface.
pub(crate) fn import(frame: &Bound<'_, PyAny>) -> PyResult<(SchemaRef, Vec<RecordBatch>)> {
    if !frame.hasattr(METHOD)? {
        let name = frame.get_type().name()?;
        return Err(PyTypeError::new_err(format!(
            "a {name} has no {METHOD}; give a table of pyarrow, pandas, Polars or DuckDB"
        )));
    }
    let capsule = frame.call_method0(METHOD)?.cast_into::<PyCapsule>()?;
    let pointer = capsule.pointer_checked(Some(NAME))?;
    // SAFETY: a capsule of this name holds a stream. This moves it out, and leaves a released one.
    let stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer.cast().as_ptr()) };
    let unreadable =
        |error: ArrowError| raised(&Error::invalid(error).context("cannot read the frame"));
    let py = frame.py();
    let mut reader = py
        .detach(|| ArrowArrayStreamReader::try_new(stream))
        .map_err(unreadable)?;
    let mut batches = Vec::new();
    loop {
        let next = py.detach(|| reader.next());
        py.check_signals()?;
        match next {
            Some(batch) => batches.push(batch.map_err(unreadable)?),
            None => return Ok((reader.schema(), batches)),
        }
    }
}

/// The query runs as the stream is read.
pub(crate) fn export_query<'py>(py: Python<'py>, query: &Query) -> PyResult<Bound<'py, PyCapsule>> {
    let mut batches = Unforked::new(Batches::new(query.clone()));
    let next = move || {
        let message = match batches.get_mut().and_then(Batches::next) {
            Ok(Ok(batch)) => return batch.map(Ok),
            Ok(Err(error)) => error.to_string(),
            Err(exception) => pass_on(&exception),
        };
        let message = message.replace('\0', "\\0");
        Some(Err(ArrowError::ExternalError(message.into())))
    };
    export(py, &query.schema, std::iter::from_fn(next))
}

/// Only text can pass through the interface, so Ctrl-C is pressed again for the reader's caller.
fn pass_on(exception: &PyErr) -> String {
    if Python::attach(|py| exception.is_instance_of::<PyKeyboardInterrupt>(py)) {
        // SAFETY: any thread may call it, with or without the GIL.
        unsafe { pyo3::ffi::PyErr_SetInterrupt() };
        return "interrupted".into();
    }
    exception.to_string()
}

pub(crate) fn export<'py>(
    py: Python<'py>,
    schema: &SchemaRef,
    batches: impl Iterator<Item = Result<RecordBatch, ArrowError>> + Send + 'static,
) -> PyResult<Bound<'py, PyCapsule>> {
    (check_names(schema).context(|| "cannot pass the rows on as Arrow")).or_raise()?;
    let reader = RecordBatchIterator::new(batches, Arc::clone(schema));
    PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), NAME)
}

/// The interface has C's strings.
fn check_names(schema: &SchemaRef) -> Result<()> {
    let fields = schema.flattened_fields();
    match fields.iter().find(|field| field.name().contains('\0')) {
        Some(field) => Err(Error::unsupported(format!(
            "the name {:?} has a NUL in it",
            field.name()
        ))),
        None => Ok(()),
    }
}
