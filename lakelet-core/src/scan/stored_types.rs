//! The Arrow types that the readers give for what a file stores.

use datafusion::arrow::datatypes::Field;
#[cfg(any(feature = "avro", feature = "orc"))]
use datafusion::arrow::datatypes::{DataType, Fields, UnionMode};

const ORIGIN: &str = "lakelet.origin";

/// What a field's values were in the file, where that lets a table declare more types for them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    /// Dates or times that are only an annotation on integers.
    Integers,
    /// The same, where the file has milliseconds and the reader gives microseconds.
    Milliseconds,
    /// ORC's text, which its own readers parse as the table's type.
    OrcText,
}

impl Origin {
    pub(super) fn mark(self, mut field: Field) -> Field {
        (field.metadata_mut()).insert(ORIGIN.into(), self.name().into());
        field
    }

    pub(crate) fn of(field: &Field) -> Option<Self> {
        let name = field.metadata().get(ORIGIN)?;
        let mut all = [Self::Integers, Self::Milliseconds, Self::OrcText].into_iter();
        all.find(|origin| origin.name() == name)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Integers => "integers",
            Self::Milliseconds => "milliseconds",
            Self::OrcText => "ORC text",
        }
    }
}

/// No table has such a type, so it only serves to say what a column is in the error for reading it.
#[cfg(any(feature = "avro", feature = "orc"))]
pub(super) fn union_type(variants: &Fields) -> DataType {
    let variants = (0..=i8::MAX).zip(variants.iter().cloned());
    DataType::Union(variants.collect(), UnionMode::Sparse)
}
