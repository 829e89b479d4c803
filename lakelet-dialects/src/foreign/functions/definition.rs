//! An entry of a table of functions.
//!
//! It has dialects, names, and the [parameters](super::parameters) of one form. A name in upper case stands for syntax.

use datafusion::arrow::datatypes::DataType;
use lakelet_core::Result;

use super::call::Call;
use super::row::Row;
use crate::foreign::datum::Datum;
use crate::foreign::rules::Dialect::{self, Hive, Spark, Trino};
use crate::foreign::value::Value;
use crate::planner::{Clauses, Lambdas, Role};

type Dialects = &'static [Dialect];
pub(super) const ALL: Dialects = &[Hive, Spark, Trino];
pub(super) const HIVE: Dialects = &[Hive];
pub(super) const SPARK: Dialects = &[Spark];
pub(super) const TRINO: Dialects = &[Trino];
pub(super) const HIVE_SPARK: Dialects = &[Hive, Spark];
pub(super) const SPARK_TRINO: Dialects = &[Spark, Trino];

pub(super) struct Function {
    pub(super) dialects: Dialects,
    names: &'static str,
    pub(super) takes: &'static str,
    pub(super) body: Body,
}

type RowBody = fn(&Row<'_>) -> Result<Datum>;
type Built<T> = fn(&Call<'_>) -> Result<T>;
type OverRows = fn(&Call<'_>, &Clauses) -> Result<Value>;
type WithLambdas = fn(&Call<'_>, &mut dyn Lambdas) -> Result<Value>;

#[derive(Clone, Copy)]
pub(super) enum Body {
    Rows {
        gives: Gives,
        sees_nulls: bool,
        body: RowBody,
    },
    Built(Built<Value>),
    WithLambdas(WithLambdas),
    Aggregate(OverRows),
    Window(OverRows),
    Generator(Built<Vec<(String, Value)>>),
}

/// The type of a result.
#[derive(Clone, Copy)]
pub(super) enum Gives {
    Boolean,
    /// A length, a position or a part of a date: a BIGINT in Trino, and an INT elsewhere.
    Count,
    Int,
    Long,
    Double,
    Text,
    Texts,
    Binary,
    Date,
    Timestamp,
    Interval,
    /// That of the first argument.
    Same,
    /// That of its elements.
    Element,
    Of(fn(&[Value]) -> DataType),
}

impl Function {
    pub(super) fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.names.split(", ")
    }

    pub(super) fn role(&self) -> Role {
        match self.body {
            Body::Rows { .. } | Body::Built(_) | Body::WithLambdas(_) => Role::Scalar,
            Body::Aggregate(_) => Role::Aggregate,
            Body::Window(_) => Role::Window,
            Body::Generator(_) => Role::Generator,
        }
    }
}

type Words = &'static str;

/// It is computed a row at a time, and is NULL where an argument is.
pub(super) const fn rows(
    dialects: Dialects,
    names: Words,
    takes: Words,
    gives: Gives,
    body: RowBody,
) -> Function {
    Function {
        dialects,
        names,
        takes,
        body: Body::Rows {
            gives,
            sees_nulls: false,
            body,
        },
    }
}

/// The same, but it also sees the rows with NULLs.
pub(super) const fn all_rows(
    dialects: Dialects,
    names: Words,
    takes: Words,
    gives: Gives,
    body: RowBody,
) -> Function {
    Function {
        dialects,
        names,
        takes,
        body: Body::Rows {
            gives,
            sees_nulls: true,
            body,
        },
    }
}

/// It is made of other operations.
pub(super) const fn built(
    dialects: Dialects,
    names: Words,
    takes: Words,
    body: Built<Value>,
) -> Function {
    Function {
        dialects,
        names,
        takes,
        body: Body::Built(body),
    }
}

pub(super) const fn with_lambdas(
    dialects: Dialects,
    names: Words,
    takes: Words,
    body: WithLambdas,
) -> Function {
    Function {
        dialects,
        names,
        takes,
        body: Body::WithLambdas(body),
    }
}

pub(super) const fn aggregate(
    dialects: Dialects,
    names: Words,
    takes: Words,
    body: OverRows,
) -> Function {
    Function {
        dialects,
        names,
        takes,
        body: Body::Aggregate(body),
    }
}

pub(super) const fn window(
    dialects: Dialects,
    names: Words,
    takes: Words,
    body: OverRows,
) -> Function {
    Function {
        dialects,
        names,
        takes,
        body: Body::Window(body),
    }
}

/// Its body gives a name and an array for each column.
pub(super) const fn generator(
    dialects: Dialects,
    names: Words,
    takes: Words,
    body: Built<Vec<(String, Value)>>,
) -> Function {
    Function {
        dialects,
        names,
        takes,
        body: Body::Generator(body),
    }
}
