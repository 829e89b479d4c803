//! The rows of a query, in each form that Python reads.

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use lakelet_core::Result;
use lakelet_core::types::type_name;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyTuple};

use crate::batches::{Batches, Query};
use crate::errors::OrRaise;
use crate::process::Unforked;
use crate::{capsules, objects};

/// A planned query.
#[pyclass(frozen, module = "lakelet._native")]
pub(crate) struct Rows(pub(crate) Unforked<Query>);

impl Rows {
    fn query(&self) -> PyResult<&Query> {
        let query = self.0.get()?;
        query.threads.require_open().map(|()| query)
    }
}

#[pymethods]
impl Rows {
    /// The name and the type of each.
    fn columns(&self) -> PyResult<Vec<(&str, String)>> {
        let fields = self.0.get()?.schema.fields().iter();
        Ok(fields
            .map(|field| (field.name().as_str(), type_name(field.data_type())))
            .collect())
    }

    fn read(&self) -> PyResult<Reader> {
        Ok(Reader(Unforked::new(Batches::new(self.query()?.clone()))))
    }

    fn collect(&self) -> PyResult<Collected> {
        let query = self.query()?;
        Ok(Collected(query.schema.clone(), query.collect()?))
    }

    fn stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        capsules::export_query(py, self.query()?)
    }

    /// The first rows, with each value as text.
    fn preview(&self, count: usize) -> PyResult<Vec<Vec<String>>> {
        let (mut batches, mut rows) = (Batches::new(self.query()?.clone()), Vec::new());
        while rows.len() < count
            && let Some(batch) = batches.next()?.or_raise()?
        {
            let wanted = batch.num_rows().min(count - rows.len());
            rows.extend(as_text(&batch.slice(0, wanted)).or_raise()?);
        }
        Ok(rows)
    }
}

fn as_text(batch: &RecordBatch) -> Result<Vec<Vec<String>>> {
    let options = FormatOptions::new().with_null("NULL");
    let mut rows = vec![Vec::new(); batch.num_rows()];
    for column in batch.columns() {
        let texts = ArrayFormatter::try_new(column, &options)?;
        for (position, row) in rows.iter_mut().enumerate() {
            row.push(texts.value(position).try_to_string()?);
        }
    }
    Ok(rows)
}

/// One run of a query.
#[pyclass(module = "lakelet._native")]
pub(crate) struct Reader(Unforked<Batches>);

#[pymethods]
impl Reader {
    /// Some more rows, or none at the end.
    fn fetch<'py>(&mut self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyTuple>>> {
        let batches = self.0.get_mut()?;
        let Some(batch) = batches.next()?.or_raise()? else {
            return Ok(Vec::new());
        };
        objects::rows(py, &batch).inspect_err(|_| batches.cancel())
    }
}

/// All the rows of one run. Unlike a stream, it cannot fail inside another library.
#[pyclass(frozen, module = "lakelet._native")]
pub(crate) struct Collected(SchemaRef, Vec<RecordBatch>);

#[pymethods]
impl Collected {
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        #[expect(unused_variables, reason = "the interface lets a producer ignore it")]
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        capsules::export(py, &self.0, self.1.clone().into_iter().map(Ok))
    }
}
