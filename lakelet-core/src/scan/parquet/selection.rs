//! Which rows to decode.

use std::ops::Range;

use datafusion::arrow::buffer::BooleanBuffer;

/// Positions, borrowed.
#[derive(Clone, Debug)]
pub(super) enum Positions<'a> {
    Range(Range<u32>),
    /// Each less `base`.
    Listed {
        list: &'a [u32],
        base: u32,
    },
}

impl<'a> Positions<'a> {
    pub(super) fn listed(list: &'a [u32]) -> Self {
        Self::Listed { list, base: 0 }
    }

    pub(super) fn len(&self) -> usize {
        match self {
            Self::Range(range) => range.len(),
            Self::Listed { list, .. } => list.len(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Of the values at these positions. Unlike [`Self::map`], it is vectorised for a range.
    #[inline]
    pub(super) fn pick<V: Copy, T>(&self, values: &[V], convert: impl Fn(V) -> T) -> Vec<T> {
        match self {
            Self::Range(range) => {
                let values = &values[range.start as usize..range.end as usize];
                values.iter().map(|value| convert(*value)).collect()
            }
            Self::Listed { .. } => self.map(move |at| convert(values[at])),
        }
    }

    #[inline]
    pub(super) fn map<T>(&self, value_at: impl Fn(usize) -> T) -> Vec<T> {
        match self {
            Self::Range(range) => range.clone().map(|at| value_at(at as usize)).collect(),
            &Self::Listed { list, base } => {
                (list.iter().map(move |at| value_at((at - base) as usize))).collect()
            }
        }
    }
}

/// Rows of a row group, ascending.
#[derive(Clone, Debug)]
pub(super) enum Selection {
    Range(Range<u32>),
    Listed(Vec<u32>),
}

impl Selection {
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Range(range) => range.len(),
            Self::Listed(list) => list.len(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// One past the last row.
    pub(super) fn end(&self) -> u32 {
        match self {
            Self::Range(range) => range.end,
            Self::Listed(list) => list.last().map_or(0, |last| last + 1),
        }
    }

    /// Those among `rows`, counted from its start.
    pub(super) fn within(&self, rows: &Range<u32>) -> Positions<'_> {
        match self {
            Self::Range(range) => {
                let inside = |row: u32| row.clamp(rows.start, rows.end) - rows.start;
                Positions::Range(inside(range.start)..inside(range.end))
            }
            Self::Listed(list) => {
                let before = |limit: u32| list.partition_point(|row| *row < limit);
                Positions::Listed {
                    list: &list[before(rows.start)..before(rows.end)],
                    base: rows.start,
                }
            }
        }
    }

    /// Keeps the rows whose bit is set. There is one bit for each selected row.
    pub(super) fn retain(&mut self, wanted: &BooleanBuffer) {
        let count = wanted.count_set_bits();
        if count == self.len() {
            return;
        }
        let mut kept = Vec::with_capacity(count);
        let places = wanted.set_indices_u32();
        match self {
            Self::Range(range) => kept.extend(places.map(|place| range.start + place)),
            Self::Listed(list) => kept.extend(places.map(|place| list[place as usize])),
        }
        *self = Self::Listed(kept);
    }
}
