//! JSON objects, one after another or in arrays, on any number of lines each.

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use lakelet_core::{Context, Error, Result};

use super::columns::Record;
use super::inference::Members;
use super::pending::Pending;
use super::scalars::Spelling;
use crate::text::faults::Faults;
use crate::text::json::parser::{self, Leniency, Node};
use crate::text::lines::Block;
use crate::text::{RowDecoder, Scan, Syntax};

#[derive(Debug)]
pub(super) struct StrictJson(pub(super) Spelling);

impl Syntax for StrictJson {
    fn decoder(self: Arc<Self>, scan: Scan<'_>) -> Result<Box<dyn RowDecoder>> {
        Ok(Box::new(Decoder {
            record: Record::new(scan.fields, scan.wanted, &self.0),
            pending: Pending::default(),
            nodes: Vec::new(),
            in_array: false,
        }))
    }

    fn can_split(&self, _: u64) -> bool {
        false
    }
}

/// The keys of the objects in the start of a file. What is not JSON is left for the decoder to name.
pub(super) fn survey(text: &str, spelling: &Spelling) -> Result<Members> {
    let (mut members, mut nodes, mut rest) = (Members::default(), Vec::new(), text);
    for count in 0.. {
        rest = rest.trim_start_matches(['[', ']', ',', ' ', '\t', '\r', '\n']);
        match parser::parse(rest, Leniency::None, &mut nodes) {
            Ok((object, _)) if rest.starts_with('{') => {
                members.add_json(object, 0, spelling)?;
                rest = &rest[object.source().len()..];
            }
            _ if count > 0 || rest.is_empty() => break,
            Err(fault) if rest.starts_with('{') => {
                return Err(Error::invalid(format!(
                    "its first object is not valid JSON: {}",
                    fault.cause
                )));
            }
            _ => {
                return Err(Error::invalid(format!(
                    "`{:.60}` is not a JSON object",
                    rest.lines().next().unwrap_or_default()
                )));
            }
        }
    }
    Ok(members)
}

struct Decoder {
    record: Record,
    pending: Pending,
    nodes: Vec<Node>,
    in_array: bool,
}

impl Decoder {
    /// Decodes the whole objects at the start of the text, and counts them.
    fn rows(&mut self, is_last: bool) -> Result<usize> {
        let text = self.pending.text();
        let mut rows = 0;
        let mut at = 0;
        while let Some(next) = text.as_bytes().get(at) {
            let place = || self.pending.place(at);
            match next {
                b'{' => {}
                b'[' if !self.in_array => self.in_array = true,
                b']' if self.in_array => self.in_array = false,
                b',' | b' ' | b'\t' | b'\r' | b'\n' => {}
                _ => {
                    let found = text[at..].lines().next().unwrap_or_default();
                    let cause = format!("`{found:.60}` is not a JSON object");
                    return Err(Error::invalid(cause).context(place()));
                }
            }
            if *next != b'{' {
                at += 1;
                continue;
            }
            let object = match parser::parse(&text[at..], Leniency::None, &mut self.nodes) {
                Ok((object, _)) => object,
                Err(fault) if fault.is_cut_short() && !is_last => break,
                Err(fault) => {
                    let offset = if fault.is_cut_short() { 0 } else { fault.at };
                    let cause = format!("it is not valid JSON: {}", fault.cause);
                    return Err(Error::invalid(cause).context(self.pending.place(at + offset)));
                }
            };
            if !self.record.append(Some(object)).context(place)? {
                let first = object.members().next();
                let key = first.map(|(key, _)| key).unwrap_or_default();
                let cause =
                    format!("no key of the object names a column; its first is `{key:.60}`");
                return Err(Error::invalid(cause).context(place()).with_help(
                    "name the columns as the keys; rows inside another object are a column of type ARRAY<STRUCT<...>>",
                ));
            }
            rows += 1;
            at += object.source().len();
        }
        self.pending.consume(at)?;
        Ok(rows)
    }
}

impl RowDecoder for Decoder {
    fn decode(&mut self, block: Block<'_>, _: &mut Faults) -> Result<usize> {
        if self.pending.push(block.text)? {
            return self.rows(false);
        }
        Ok(0)
    }

    fn end(&mut self, _: &mut Faults) -> Result<usize> {
        let rows = self.rows(true)?;
        if self.in_array {
            let last = self.pending.line_at(0) - 1;
            let error = Error::invalid("the file ends inside an array");
            return Err(error.context(format!("line {last}")));
        }
        Ok(rows)
    }

    fn take_columns(&mut self) -> Result<Vec<ArrayRef>> {
        self.record.finish()
    }
}
