//! Some writers, such as Dremio, gave a column chunk fields of their own, under numbers that Parquet
//! has since taken. Thrift's readers pass over a field of the wrong type; the Parquet library does not.

use super::thrift::{I32, I64, LIST, STRUCT, Thrift};

/// The fields that lead from a footer to its row groups, their chunks, and the metadata of each.
const TO_CHUNKS: [i64; 3] = [4, 1, 3];
/// The optional fields that end a chunk's metadata, and their types.
const NEWER_FIELDS: [(i64, u8); 4] = [(14, I64), (15, I32), (16, STRUCT), (17, STRUCT)];

/// The footer in which each chunk ends before such a field. `None` if it has none, or is damaged.
pub(super) fn left_out(footer: &[u8]) -> Option<Vec<u8>> {
    let mut cutter = Cutter {
        thrift: Thrift(footer),
        uncopied: footer,
        kept: Vec::new(),
    };
    cutter.descend(&TO_CHUNKS)?;
    (!cutter.kept.is_empty()).then(|| [cutter.kept.as_slice(), cutter.uncopied].concat())
}

struct Cutter<'a> {
    thrift: Thrift<'a>,
    uncopied: &'a [u8],
    kept: Vec<u8>,
}

impl Cutter<'_> {
    /// Goes through one struct.
    fn descend(&mut self, path: &[i64]) -> Option<()> {
        let Some((next, further)) = path.split_first() else {
            return self.cut_chunk();
        };
        let mut field = 0;
        while let Some(kind) = self.thrift.field(&mut field)? {
            match kind {
                STRUCT if field == *next => self.descend(further)?,
                LIST if field == *next => {
                    let (count, _) = self.thrift.list()?;
                    (0..count).try_for_each(|_| self.descend(further))?;
                }
                _ => self.thrift.skip(kind, 0)?,
            }
        }
        Some(())
    }

    fn cut_chunk(&mut self) -> Option<()> {
        let mut field = 0;
        let mut is_cutting = false;
        loop {
            let before = self.thrift.0;
            let Some(kind) = self.thrift.field(&mut field)? else {
                if is_cutting {
                    self.uncopied = before;
                }
                return Some(());
            };
            let is_private = |(number, usual): (i64, u8)| number == field && usual != kind;
            if !is_cutting && NEWER_FIELDS.into_iter().any(is_private) {
                is_cutting = true;
                (self.kept).extend(&self.uncopied[..self.uncopied.len() - before.len()]);
            }
            self.thrift.skip(kind, 0)?;
        }
    }
}
