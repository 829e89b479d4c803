//! Avro's binary encoding.

use lakelet_core::{Error, Result};

use super::damaged;
use super::shape::Shape;
use crate::literal::Literal;

/// The bytes that are still to be decoded.
pub(super) struct Input<'a>(pub(super) &'a [u8]);

impl<'a> Input<'a> {
    pub(super) fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(damaged)
    }

    fn take_array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.take(N)?.try_into().map_err(|_| damaged())
    }

    pub(super) fn long(&mut self) -> Result<i64> {
        let mut zigzag = 0u64;
        for (index, byte) in self.0.iter().take(10).enumerate() {
            zigzag |= u64::from(byte & 0x7f) << (7 * index);
            if byte & 0x80 == 0 {
                self.0 = &self.0[index + 1..];
                return Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
            }
        }
        Err(damaged())
    }

    pub(super) fn bytes(&mut self) -> Result<&'a [u8]> {
        let length = self.long()?;
        self.take(length.try_into().map_err(|_| damaged())?)
    }

    /// Every item in a manifest takes a byte at least, which bounds a count that is damaged.
    pub(super) fn check_count(&self, count: i64) -> Result<usize> {
        let count = usize::try_from(count).ok();
        count.filter(|it| *it <= self.0.len()).ok_or_else(damaged)
    }

    /// Calls `read` for each item of an array or a map.
    pub(super) fn items(&mut self, mut read: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        loop {
            let count = self.long()?;
            if count == 0 {
                return Ok(());
            } else if count < 0 {
                let _size_in_bytes = self.long()?;
            }
            for _ in 0..self.check_count(count.saturating_abs())? {
                read(self)?;
            }
        }
    }

    /// Passes over one value, and lets `visit` read it unless it is null.
    pub(super) fn value(
        &mut self,
        shape: &Shape,
        visit: impl FnOnce(&mut Value<'_, 'a>) -> Result<()>,
    ) -> Result<()> {
        let shape = self.branch(shape)?;
        if matches!(shape, Shape::Null) {
            return Ok(());
        }
        let mut value = Value {
            unread: Some(shape),
            input: self,
        };
        visit(&mut value)?;
        value.unread.map_or(Ok(()), |shape| value.input.skip(shape))
    }

    fn branch<'s>(&mut self, shape: &'s Shape) -> Result<&'s Shape> {
        let Shape::Union(branches) = shape else {
            return Ok(shape);
        };
        let index = usize::try_from(self.long()?).ok();
        index.and_then(|it| branches.get(it)).ok_or_else(damaged)
    }

    fn skip(&mut self, shape: &Shape) -> Result<()> {
        match shape {
            Shape::Null => Ok(()),
            Shape::Boolean | Shape::Long => self.long().map(drop),
            Shape::Float => self.take(4).map(drop),
            Shape::Double => self.take(8).map(drop),
            Shape::Bytes { length, .. } => self.bytes_of(*length).map(drop),
            Shape::Array(item) => self.items(|input| input.skip(item)),
            Shape::Map(item) => self.items(|input| input.bytes().and_then(|_| input.skip(item))),
            Shape::Union(_) => self.branch(shape).and_then(|branch| self.skip(branch)),
            Shape::Record(fields) => fields.iter().try_for_each(|field| self.skip(&field.1)),
        }
    }

    fn bytes_of(&mut self, length: Option<usize>) -> Result<&'a [u8]> {
        match length {
            Some(length) => self.take(length),
            None => self.bytes(),
        }
    }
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
            Some(Shape::Bytes { length, .. }) => self.input.bytes_of(*length),
            _ => Err(unexpected("bytes")),
        }
    }

    /// Its bytes as they stand in the file.
    pub(crate) fn encoded(&mut self) -> Result<&'a [u8]> {
        let start = self.input.0;
        self.input.skip(self.unread.take().ok_or_else(damaged)?)?;
        Ok(&start[..start.len() - self.input.0.len()])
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
            Some(Shape::Array(item)) => self.input.items(|input| input.value(item, &mut visit)),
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
            .try_for_each(|(name, shape)| self.input.value(shape, |value| visit(name, value)))
    }

    /// All the fields of a record of single values.
    pub(crate) fn tuple(&mut self) -> Result<Box<[Option<Literal>]>> {
        let Some(Shape::Record(fields)) = self.unread.take() else {
            return Err(unexpected("a record"));
        };
        let mut literals = vec![None; fields.len()];
        for ((_, shape), literal) in fields.iter().zip(&mut literals) {
            self.input
                .value(shape, |value| value.literal().map(|it| *literal = Some(it)))?;
        }
        Ok(literals.into())
    }

    fn literal(&mut self) -> Result<Literal> {
        let input = &mut *self.input;
        Ok(match self.unread.take() {
            Some(Shape::Boolean) => Literal::Integer((input.take(1)? != [0]).into()),
            Some(Shape::Long) => Literal::Integer(input.long()?.into()),
            Some(Shape::Float) => Literal::float(f32::from_le_bytes(input.take_array()?).into()),
            Some(Shape::Double) => Literal::float(f64::from_le_bytes(input.take_array()?)),
            Some(Shape::Bytes { length, is_decimal }) => match input.bytes_of(*length)? {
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
