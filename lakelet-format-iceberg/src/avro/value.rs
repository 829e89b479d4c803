//! Walks the values of a record, by their shapes.

use lakelet_core::avro::{Input, damaged};
use lakelet_core::{Error, Result};

use super::shape::Shape;
use crate::literal::Literal;

/// Passes over one value, and lets `visit` read it unless it is null.
pub(super) fn walk<'a>(
    input: &mut Input<'a>,
    shape: &Shape,
    visit: impl FnOnce(&mut Value<'_, 'a>) -> Result<()>,
) -> Result<()> {
    let shape = branch(input, shape)?;
    if matches!(shape, Shape::Null) {
        return Ok(());
    }
    let mut value = Value {
        unread: Some(shape),
        input,
    };
    visit(&mut value)?;
    let Value { unread, input } = value;
    unread.map_or(Ok(()), |shape| skip(input, shape))
}

fn branch<'s>(input: &mut Input<'_>, shape: &'s Shape) -> Result<&'s Shape> {
    let Shape::Union(branches) = shape else {
        return Ok(shape);
    };
    let index = usize::try_from(input.long()?).map_err(|_| damaged())?;
    branches.get(index).ok_or_else(damaged)
}

fn skip(input: &mut Input<'_>, shape: &Shape) -> Result<()> {
    match shape {
        Shape::Null => Ok(()),
        Shape::Boolean | Shape::Long => input.long().map(drop),
        Shape::Float => input.take(4).map(drop),
        Shape::Double => input.take(8).map(drop),
        Shape::Bytes { length, .. } => bytes_of(input, *length).map(drop),
        Shape::Array(item) => input.items(|input| skip(input, item)),
        Shape::Map(item) => input.items(|input| input.bytes().and_then(|_| skip(input, item))),
        Shape::Union(_) => branch(input, shape).and_then(|branch| skip(input, branch)),
        Shape::Record(fields) => fields.iter().try_for_each(|(_, field)| skip(input, field)),
    }
}

fn bytes_of<'a>(input: &mut Input<'a>, length: Option<usize>) -> Result<&'a [u8]> {
    match length {
        Some(length) => input.take(length),
        None => input.bytes(),
    }
}

fn take_array<const N: usize>(input: &mut Input<'_>) -> Result<[u8; N]> {
    input.take(N)?.try_into().map_err(|_| damaged())
}

/// A value that is not null. It can be read once, or left alone.
pub(crate) struct Value<'v, 'a> {
    unread: Option<&'v Shape>,
    input: &'v mut Input<'a>,
}

impl<'a> Value<'_, 'a> {
    pub(crate) fn number<T: TryFrom<i64>>(&mut self) -> Result<T> {
        let Some(Shape::Long) = self.unread.take() else {
            return Err(unexpected("a number"));
        };
        let number = self.input.long()?;
        T::try_from(number).map_err(|_| Error::corrupt(format!("{number} is out of range")))
    }

    /// A size or a count. Writers that do not know one give a negative number.
    pub(crate) fn count(&mut self) -> Result<Option<u64>> {
        Ok(self.number::<i64>()?.try_into().ok())
    }

    pub(crate) fn boolean(&mut self) -> Result<bool> {
        match self.unread.take() {
            Some(Shape::Boolean) => Ok(self.input.take(1)? != [0]),
            _ => Err(unexpected("a boolean")),
        }
    }

    pub(crate) fn bytes(&mut self) -> Result<&'a [u8]> {
        match self.unread.take() {
            Some(Shape::Bytes { length, .. }) => bytes_of(self.input, *length),
            _ => Err(unexpected("bytes")),
        }
    }

    /// The bytes of a record, but for those of one field.
    pub(crate) fn encoded_without(&mut self, left_out: &str) -> Result<Vec<u8>> {
        let Some(Shape::Record(fields)) = self.unread.take() else {
            return Err(unexpected("a record"));
        };
        let mut kept = Vec::new();
        for (name, shape) in fields.iter() {
            let start = self.input.rest();
            walk(self.input, shape, |_| Ok(()))?;
            if **name != *left_out {
                kept.extend(&start[..start.len() - self.input.rest().len()]);
            }
        }
        Ok(kept)
    }

    pub(crate) fn text(&mut self) -> Result<&'a str> {
        str::from_utf8(self.bytes()?).map_err(|_| unexpected("UTF-8"))
    }

    /// Visits the items of an array that are not null.
    pub(crate) fn items(
        &mut self,
        mut visit: impl FnMut(&mut Value<'_, 'a>) -> Result<()>,
    ) -> Result<()> {
        match self.unread.take() {
            Some(Shape::Array(item)) => self.input.items(|input| walk(input, item, &mut visit)),
            _ => Err(unexpected("an array")),
        }
    }

    /// Visits the fields of a record that are not null, with their names.
    pub(crate) fn fields(
        &mut self,
        mut visit: impl FnMut(&str, &mut Value<'_, 'a>) -> Result<()>,
    ) -> Result<()> {
        let Some(Shape::Record(fields)) = self.unread.take() else {
            return Err(unexpected("a record"));
        };
        (fields.iter())
            .try_for_each(|(name, shape)| walk(self.input, shape, |value| visit(name, value)))
    }

    /// All the fields of a record of single values.
    pub(crate) fn tuple(&mut self) -> Result<Box<[Option<Literal>]>> {
        let Some(Shape::Record(fields)) = self.unread.take() else {
            return Err(unexpected("a record"));
        };
        let mut literals = vec![None; fields.len()];
        for ((_, shape), slot) in fields.iter().zip(&mut literals) {
            walk(self.input, shape, |value| {
                value.literal().map(|literal| *slot = Some(literal))
            })?;
        }
        Ok(literals.into())
    }

    fn literal(&mut self) -> Result<Literal> {
        let input = &mut *self.input;
        Ok(match self.unread.take() {
            Some(Shape::Boolean) => Literal::Integer((input.take(1)? != [0]).into()),
            Some(Shape::Long) => Literal::Integer(input.long()?.into()),
            Some(Shape::Float) => Literal::float(f32::from_le_bytes(take_array(input)?).into()),
            Some(Shape::Double) => Literal::float(f64::from_le_bytes(take_array(input)?)),
            Some(Shape::Bytes { length, is_decimal }) => match bytes_of(input, *length)? {
                digits if *is_decimal => Literal::decimal(digits).ok_or_else(damaged)?,
                bytes => Literal::Bytes(bytes.into()),
            },
            _ => return Err(unexpected("a single value")),
        })
    }
}

fn unexpected(wanted: &str) -> Error {
    Error::corrupt(format!("a field that must hold {wanted} does not"))
}
