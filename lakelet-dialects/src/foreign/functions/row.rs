//! The arguments of a function in one row.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::sync::Arc;

use chrono::{NaiveDate, NaiveDateTime};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, IntervalMonthDayNano};
use lakelet_core::{Error, ErrorKind, Result};
use parking_lot::Mutex;

use super::call::Call;
use crate::foreign::datum::{Datum, array_from, datums_of};
use crate::foreign::kernel::kernel;
use crate::foreign::rules::{Dialect, Rules};
use crate::foreign::value::Value;
use crate::functions::calendar::{DAY, plain_time};

/// The most that a function may make for one batch from a count that the user gives.
const MAX_BYTES: u128 = 1 << 30;
/// A column may hold another pattern in each row.
const MAX_COMPILED: usize = 64;

/// Texts, and what was made from each. Most often there is one.
type Compiled = Vec<(String, Arc<dyn Any + Send + Sync>)>;

pub(super) fn ok(value: impl Into<Datum>) -> Result<Datum> {
    Ok(value.into())
}

enum Column {
    /// These are not copied.
    Texts(StringViewArray),
    Datums(Vec<Datum>),
}

pub(super) struct Row<'a> {
    pub(super) rules: Rules,
    pub(super) name: &'a str,
    pub(super) result: &'a DataType,
    arrays: &'a [ArrayRef],
    columns: Vec<Column>,
    number: usize,
    bytes: Cell<u128>,
    compiled: RefCell<Compiled>,
}

pub(super) fn kernel_of(
    call: &Call<'_>,
    detail: &str,
    result: DataType,
    args: &[Value],
    sees_nulls: bool,
    body: impl Fn(&Row<'_>) -> Result<Datum> + Send + Sync + 'static,
) -> Value {
    let (rules, name, count) = (call.rules, call.name.to_owned(), args.len());
    let identity = rules.name(&format!("{name}[{}]{detail}", call.takes));
    // Each batch takes one for itself, so that threads never wait for one another.
    let unused = Mutex::<Vec<Compiled>>::default();
    kernel(identity, result.clone(), args, move |arrays| {
        let compiled = unused.lock().pop().unwrap_or_default();
        let column = |array: &ArrayRef| {
            if array.data_type().is_string() {
                Ok(Column::Texts(
                    cast(array, &DataType::Utf8View)?.as_string_view().clone(),
                ))
            } else {
                datums_of(array).map(Column::Datums)
            }
        };
        let mut row = Row {
            rules,
            name: &name,
            result: &result,
            arrays: &arrays[..count],
            columns: arrays[..count].iter().map(column).collect::<Result<_>>()?,
            number: 0,
            bytes: Cell::default(),
            compiled: RefCell::new(compiled),
        };
        let results = (0..arrays[0].len()).map(|number| {
            row.number = number;
            if !sees_nulls && (0..count).any(|position| row.is_null(position)) {
                Ok(Datum::Null)
            } else {
                body(&row)
            }
        });
        let results = results.collect::<Result<Vec<_>>>();
        unused.lock().push(row.compiled.into_inner());
        array_from(&results?, &result)
    })
}

/// An argument that is NULL or left out reads as empty, zero or false.
impl Row<'_> {
    pub(super) fn len(&self) -> usize {
        self.columns.len()
    }

    pub(super) fn has(&self, position: usize) -> bool {
        position < self.len()
    }

    pub(super) fn is(&self, dialect: Dialect) -> bool {
        self.rules.dialect == dialect
    }

    pub(super) fn data_type(&self, position: usize) -> &DataType {
        self.arrays[position].data_type()
    }

    pub(super) fn is_null(&self, position: usize) -> bool {
        match &self.columns[position] {
            Column::Texts(texts) => texts.is_null(self.number),
            Column::Datums(datums) => datums[self.number].is_null(),
        }
    }

    fn other_than_text(&self, position: usize) -> &Datum {
        match self.columns.get(position) {
            Some(Column::Datums(datums)) => &datums[self.number],
            _ => &Datum::Null,
        }
    }

    pub(super) fn datum(&self, position: usize) -> Datum {
        match &self.columns[position] {
            Column::Texts(texts) => texts
                .is_valid(self.number)
                .then(|| texts.value(self.number))
                .into(),
            Column::Datums(datums) => datums[self.number].clone(),
        }
    }

    pub(super) fn text_or<'t>(&'t self, position: usize, default: &'t str) -> &'t str {
        match self.columns.get(position) {
            Some(Column::Texts(texts)) if texts.is_valid(self.number) => texts.value(self.number),
            _ => default,
        }
    }

    pub(super) fn text(&self, position: usize) -> &str {
        self.text_or(position, "")
    }

    pub(super) fn bytes(&self, position: usize) -> &[u8] {
        self.other_than_text(position)
            .bytes()
            .unwrap_or(self.text(position).as_bytes())
    }

    pub(super) fn int_or(&self, position: usize, default: i64) -> i64 {
        self.other_than_text(position).integer().unwrap_or(default)
    }

    pub(super) fn int(&self, position: usize) -> i64 {
        self.int_or(position, 0)
    }

    pub(super) fn double(&self, position: usize) -> f64 {
        self.other_than_text(position).double().unwrap_or_default()
    }

    pub(super) fn flag_or(&self, position: usize, default: bool) -> bool {
        self.other_than_text(position).flag().unwrap_or(default)
    }

    /// Of an array, a map or a struct.
    pub(super) fn items(&self, position: usize) -> &[Datum] {
        self.other_than_text(position).items()
    }

    pub(super) fn interval(&self, position: usize) -> IntervalMonthDayNano {
        if let Datum::Interval(length) = self.other_than_text(position) {
            *length
        } else {
            IntervalMonthDayNano::ZERO
        }
    }

    /// Of a date or a timestamp.
    pub(super) fn time(&self, position: usize) -> Result<NaiveDateTime> {
        let tick = if *self.data_type(position) == DataType::Date32 {
            DAY
        } else {
            1
        };
        Ok(plain_time(self.int(position).saturating_mul(tick))?)
    }

    pub(super) fn date(&self, position: usize) -> Result<NaiveDate> {
        Ok(self.time(position)?.date())
    }

    /// What is made from the text of an argument, such as a pattern, once for many rows.
    pub(super) fn compiled<T: Send + Sync + 'static>(
        &self,
        text: &str,
        compile: impl FnOnce(&str) -> Result<T>,
    ) -> Result<Arc<T>> {
        let mut known = self.compiled.borrow_mut();
        let mut same = known.iter().filter(|(source, _)| source == text);
        if let Some(found) = same.find_map(|(_, made)| Arc::clone(made).downcast().ok()) {
            return Ok(found);
        }
        if known.len() >= MAX_COMPILED {
            known.clear();
        }
        let made = Arc::new(compile(text)?);
        known.push((text.to_owned(), Arc::clone(&made) as _));
        Ok(made)
    }

    /// Comes before so many things of this size are made.
    pub(super) fn allow(&self, count: i64, size: usize) -> Result<usize> {
        let count = count.max(0) as usize;
        self.bytes.set(
            self.bytes
                .get()
                .saturating_add(count as u128 * size.max(1) as u128),
        );
        if self.bytes.get() > MAX_BYTES {
            return Err(Error::new(
                ErrorKind::LimitExceeded,
                format!("the result of {} is too large", self.name),
            ));
        }
        Ok(count)
    }

    /// The message follows the function's name.
    pub(super) fn invalid(&self, message: impl std::fmt::Display) -> Error {
        Error::invalid(format!("{} {message}", self.name.to_lowercase()))
    }

    /// An error under strict rules, and otherwise NULL.
    pub(super) fn fail(&self, message: impl std::fmt::Display) -> Result<Datum> {
        if self.rules.strict {
            Err(self.invalid(message))
        } else {
            Ok(Datum::Null)
        }
    }

    /// For a value of which the engine's answer is not known.
    pub(super) fn unusual(&self, what: impl std::fmt::Display) -> Error {
        crate::foreign::untranslatable(format!("{} on {what}", self.name.to_lowercase()))
    }
}
