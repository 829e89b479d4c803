//! `s LIKE '%one%other%'`, for which Arrow compiles a regular expression at each batch.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, ByteView, StringViewArray};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::expressions::{LikeExpr, Literal, NotExpr};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use memchr::memmem::Finder;

use super::{Operands, Operator};
use crate::{Error, Result};

const INLINE_BYTES: u32 = 12;
/// Strings that lie side by side are searched this far ahead at once.
const BYTES_AHEAD: usize = 4096;
/// In a Parquet page a length stands between them.
const MOST_GAP: u32 = 4;

static HAS_PARTS: Operator = Operator::infallible("HasParts", |_| DataType::Boolean, has_parts);

/// The same condition, with a faster LIKE where the pattern is text between `%`s. Only for running it here:
/// nothing skips files by the result, and no worker knows it.
pub fn quickened(
    condition: &Arc<dyn PhysicalExpr>,
    config: &Arc<ConfigOptions>,
) -> Result<Arc<dyn PhysicalExpr>> {
    let quicken = |expr: Arc<dyn PhysicalExpr>| {
        let Some(like) = expr.downcast_ref::<LikeExpr>().filter(|like| suits(like)) else {
            return Ok(Transformed::no(expr));
        };
        let operands = vec![Arc::clone(like.expr()), Arc::clone(like.pattern())];
        let result = Arc::new(Field::new("", DataType::Boolean, true));
        let call = Arc::new(ScalarFunctionExpr::new(
            HAS_PARTS.name,
            Arc::new(HAS_PARTS.function()),
            operands,
            result,
            Arc::clone(config),
        ));
        Ok(Transformed::yes(if like.negated() {
            Arc::new(NotExpr::new(call))
        } else {
            call
        }))
    };
    Ok(Arc::clone(condition).transform_up(quicken).data()?)
}

fn suits(like: &LikeExpr) -> bool {
    let Some(ScalarValue::Utf8View(Some(pattern))) =
        like.pattern().downcast_ref().map(Literal::value)
    else {
        return false;
    };
    !like.case_insensitive() && !pattern.contains(['_', '\\']) && Pattern::new(pattern).is_some()
}

fn has_parts(operands: &Operands<'_>) -> Result<ArrayRef> {
    let pattern = match &operands.values[1] {
        ColumnarValue::Scalar(ScalarValue::Utf8View(Some(pattern))) => Pattern::new(pattern),
        _ => None,
    };
    let pattern = pattern.ok_or_else(|| Error::internal("LIKE has lost its pattern"))?;
    let texts = datafusion::arrow::compute::cast(&operands.array(0)?, &DataType::Utf8View)?;
    Ok(Arc::new(BooleanArray::new(
        pattern.matching(texts.as_string_view()),
        texts.nulls().cloned(),
    )))
}

struct Pattern<'a> {
    start: &'a [u8],
    inner: Vec<Finder<'a>>,
    end: &'a [u8],
    longest: Finder<'a>,
}

impl<'a> Pattern<'a> {
    /// `None` if it has no text between two `%`s.
    fn new(pattern: &'a str) -> Option<Self> {
        let (start, rest) = pattern.split_once('%')?;
        let (inner, end) = rest.rsplit_once('%')?;
        let inner = Vec::from_iter(
            inner
                .split('%')
                .filter(|part| !part.is_empty())
                .map(Finder::new),
        );
        let longest = inner.iter().max_by_key(|part| part.needle().len())?.clone();
        Some(Self {
            start: start.as_bytes(),
            inner,
            end: end.as_bytes(),
            longest,
        })
    }

    fn matches(&self, text: &[u8]) -> bool {
        let middle = text
            .strip_prefix(self.start)
            .and_then(|rest| rest.strip_suffix(self.end));
        let after =
            |rest: &'_ [u8], part: &Finder<'_>| Some(part.find(rest)? + part.needle().len());
        middle
            .and_then(|middle| {
                self.inner
                    .iter()
                    .try_fold(middle, |rest, part| Some(&rest[after(rest, part)?..]))
            })
            .is_some()
    }

    fn matching(&self, texts: &StringViewArray) -> BooleanBuffer {
        let views = texts.views();
        // A buffer, and some bytes of it in which the longest part does not lie.
        let mut clear: (u32, Range<usize>) = (0, 0..0);
        BooleanBuffer::collect_bool(views.len(), |row| {
            let view = ByteView::from(views[row]);
            if view.length > INLINE_BYTES {
                let (start, end) = (
                    view.offset as usize,
                    view.offset as usize + view.length as usize,
                );
                let is_clear = |(buffer, bytes): &(u32, Range<usize>)| {
                    *buffer == view.buffer_index && bytes.start <= start && end <= bytes.end
                };
                let is_followed =
                    |next: &u128| ByteView::from(*next).offset.wrapping_sub(end as u32) <= MOST_GAP;
                if !is_clear(&clear) && views.get(row + 1).is_some_and(is_followed) {
                    let buffer = &texts.data_buffers()[view.buffer_index as usize];
                    let ahead = &buffer[start..buffer.len().min(end + BYTES_AHEAD)];
                    let found = self.longest.find(ahead);
                    let length =
                        found.map_or(ahead.len(), |at| at + self.longest.needle().len() - 1);
                    clear = (view.buffer_index, start..start + length);
                }
                if is_clear(&clear) {
                    return false;
                }
            }
            self.matches(texts.value(row).as_bytes())
        })
    }
}

#[cfg(test)]
mod tests {
    use datafusion::arrow::compute::kernels::comparison::like;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn it_agrees_with_arrow(texts in prop::collection::vec("[abé\n]{0,20}", 0..30), pattern in "a?%[abé]{1,4}[%aé]{0,3}%b?") {
            let texts = StringViewArray::from_iter_values(texts);
            let expected = like(&texts, &StringViewArray::new_scalar(&pattern)).unwrap();
            prop_assert_eq!(&Pattern::new(&pattern).unwrap().matching(&texts), expected.values());
        }
    }
}
