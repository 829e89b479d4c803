//! A JSON object on each line, as Hive's SerDe, the OpenX SerDe and Spark each read it.

mod columns;
mod encoder;
pub(super) mod parser;

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::Fields;
use lakelet_core::{Error, Result};

use self::columns::Record;
pub(super) use self::columns::compact;
use self::parser::{Kind, Leniency, Node, Value};
use super::columns::Spelling;
use super::faults::{Faults, LineFault};
use super::lines::{Block, MAX_LINE_BYTES, too_long};
use super::nesting::Nesting;
use super::settings::Settings;
use super::times::{Times, Unit};
use super::{RowDecoder, Scan, Syntax, TextKind};
use crate::time_pattern::Library;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Flavor {
    Hive,
    OpenX,
    Spark,
}

#[derive(Debug)]
pub(super) struct Rules {
    flavor: Flavor,
    ignores_case: bool,
    /// Whether the key `a.b` fills the column `a_b`.
    dots_in_keys: bool,
    /// The keys that fill columns and fields of other names, by those names in lower case.
    mappings: HashMap<String, String>,
    /// Whether a line that is not JSON is a row of NULLs, rather than an error.
    ignores_malformed: bool,
    /// Whether the whole of a file is one value.
    spans_lines: bool,
    spelling: Arc<Spelling>,
}

impl Rules {
    pub(super) fn new(kind: TextKind, fields: &Fields, settings: Settings<'_, '_>) -> Result<Self> {
        let flavor = match kind {
            TextKind::OpenXJson => Flavor::OpenX,
            TextKind::SparkJson => Flavor::Spark,
            _ => Flavor::Hive,
        };
        let openx_has = |key, value| flavor == Flavor::OpenX && settings.is(key, value);
        let mut mappings = HashMap::new();
        if flavor == Flavor::OpenX {
            add_mappings(&mut mappings, fields, settings);
        }
        Ok(Self {
            flavor,
            ignores_case: flavor != Flavor::Spark && !openx_has("case.insensitive", "false"),
            dots_in_keys: openx_has("dots.in.keys", "true"),
            mappings,
            ignores_malformed: flavor == Flavor::Spark
                || openx_has("ignore.malformed.json", "true"),
            spans_lines: flavor == Flavor::Spark && settings.is("multiLine", "true"),
            spelling: Arc::new(spelling(kind, settings)?),
        })
    }

    /// The key that fills a column or a field, as [`Self::folded`] gives it.
    fn key_of(&self, name: &str) -> String {
        let lower = name.to_lowercase();
        match self.mappings.get(&lower) {
            Some(mapped) => self.folded(mapped.into()).into(),
            None if self.flavor == Flavor::Spark => name.into(),
            None => lower,
        }
    }

    fn folded<'a>(&self, key: Cow<'a, str>) -> Cow<'a, str> {
        let may_change = |byte: u8| byte.is_ascii_uppercase() || !byte.is_ascii();
        if self.ignores_case && key.bytes().any(may_change) {
            return key.to_lowercase().into();
        }
        key
    }
}

fn add_mappings(found: &mut HashMap<String, String>, fields: &Fields, settings: Settings<'_, '_>) {
    for field in fields {
        let name = field.name().to_lowercase();
        if let Some(key) = settings.get(&format!("mapping.{name}")) {
            found.insert(name, key.into());
        }
        if let Some(nesting) = Nesting::of(field.data_type()) {
            add_mappings(found, &nesting.children, settings);
        }
    }
}

fn spelling(kind: TextKind, settings: Settings<'_, '_>) -> Result<Spelling> {
    let mut spelling = Spelling {
        binary_is_base64: true,
        ..Spelling::default()
    };
    match kind {
        TextKind::SparkJson => {
            spelling.spark_numbers = true;
            let words = [("+INF", f32::INFINITY), ("-INF", f32::NEG_INFINITY)];
            spelling.float_words = words.map(|(word, value)| (word.into(), value)).into();
            spelling.dates = Times::of_spark(settings, "dateFormat")?;
            spelling.timestamps = Times::of_spark(settings, "timestampFormat")?;
            spelling.timestamps.numbers = Some(Unit::Seconds);
        }
        TextKind::OpenXJson => {
            spelling.dates = Times::counting(Unit::Days);
            spelling.timestamps = Times::of_serde(settings, Library::JavaTime)?;
            spelling
                .timestamps
                .numbers
                .get_or_insert(Unit::SecondsOrMillis);
        }
        _ => {
            let format = settings.get("json.binary.format");
            spelling.binary_is_base64 = format.map_or(kind == TextKind::HiveJson, |format| {
                format.eq_ignore_ascii_case("base64")
            });
            spelling.timestamps = Times::of_serde(settings, Library::Joda)?;
        }
    }
    spelling.timestamps = spelling.timestamps.with_zones();
    Ok(spelling)
}

impl Syntax for Rules {
    fn decoder(self: Arc<Self>, scan: Scan<'_>) -> Result<Box<dyn RowDecoder>> {
        Ok(Box::new(Decoder {
            record: Record::new(scan.fields, scan.wanted, &self),
            rules: self,
            nodes: Vec::new(),
            document: String::new(),
        }))
    }

    fn can_split(&self, _: u64) -> bool {
        !self.spans_lines
    }
}

struct Decoder {
    rules: Arc<Rules>,
    record: Record,
    nodes: Vec<Node>,
    /// The file so far, if all of it is one value.
    document: String,
}

impl Decoder {
    /// Returns how many rows the line makes.
    fn decode_line(&mut self, line: &str, faults: &mut Faults) -> Result<usize> {
        let rules = &*self.rules;
        let line = line.trim_ascii();
        let mut row = |value: Option<Value<'_>>, faults: &mut Faults| {
            faults.add_lines(LineFault::NotJson, value.is_none().into());
            (self.record).append(value, rules, |column| faults.add_values(column, 1));
            1
        };
        let leniency = match rules.flavor {
            // It gives a row of NULLs for any line that does not even start as JSON, a blank one too.
            Flavor::OpenX if !line.starts_with(['{', '[']) => return Ok(row(None, faults)),
            _ if line.is_empty() => return Ok(0),
            Flavor::Hive if !line.starts_with('{') => {
                return Err(malformed(line, "it is no object"));
            }
            Flavor::Hive => Leniency::None,
            Flavor::Spark => Leniency::SingleQuotes,
            Flavor::OpenX => Leniency::Lax,
        };
        let (value, rest) = match parser::parse(line, leniency, &mut self.nodes) {
            Ok(parsed) => parsed,
            Err(_) if rules.ignores_malformed => return Ok(row(None, faults)),
            Err(fault) => return Err(malformed(line, fault.cause)),
        };
        faults.add_lines(LineFault::TextAfterJson, (!rest.is_empty()).into());

        let is_object = |value: Value<'_>| value.kind() == Kind::Object;
        Ok(match value.kind() {
            Kind::Object => row(Some(value), faults),
            Kind::Array if rules.flavor == Flavor::OpenX => row(Some(value), faults),
            Kind::Array if value.items().all(is_object) => {
                value.items().map(|item| row(Some(item), faults)).sum()
            }
            _ => row(None, faults),
        })
    }
}

fn malformed(line: &str, cause: &str) -> Error {
    let problem = format!("the line that starts `{line:.60}` is not valid JSON");
    let error = Error::corrupt(cause).context(problem);
    error.with_help("put one whole object on each line")
}

impl RowDecoder for Decoder {
    fn decode(&mut self, block: Block<'_>, faults: &mut Faults) -> Result<usize> {
        let text = faults.as_utf8(block.text);
        if !self.rules.spans_lines {
            let lines = text.split_terminator('\n');
            return lines.map(|line| self.decode_line(line, faults)).sum();
        }
        self.document.push_str(&text);
        if self.document.len() > MAX_LINE_BYTES {
            return Err(too_long("a file that is read with multiLine"));
        }
        Ok(0)
    }

    fn end(&mut self, faults: &mut Faults) -> Result<usize> {
        match std::mem::take(&mut self.document) {
            document if document.is_empty() => Ok(0),
            document => self.decode_line(&document, faults),
        }
    }

    fn take_columns(&mut self) -> Result<Vec<ArrayRef>> {
        self.record.finish()
    }
}
