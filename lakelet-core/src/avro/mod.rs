//! Avro's container files and its binary encoding, for data files and for formats' metadata alike.
//!
//! The libraries do not serve. `arrow-avro` cannot start in the middle of a file, and `apache-avro`
//! builds a tree of values for each record, and panics on a Snappy block that is cut short.

mod container;
mod input;
mod output;

pub use self::container::{Block, Compression, ContainerWriter, Header};
pub use self::input::{Input, damaged};
pub use self::output::Output;
