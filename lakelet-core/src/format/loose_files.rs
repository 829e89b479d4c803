//! Files of text that a query names by their path, and no table describes.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::Fields;

use crate::scan::FileReader;
use crate::storage::Location;

/// What a query says of them.
#[derive(Clone, Debug)]
pub struct LooseFiles {
    /// Such as `csv`.
    pub file_type: String,
    /// Each with its size. There is at least one.
    pub files: Vec<(Location, u64)>,
    /// By their names in lower case.
    pub options: BTreeMap<String, String>,
}

/// What their first rows show.
#[derive(Clone, Debug)]
pub struct Inspection {
    /// Those of all the files, united by name.
    pub columns: Fields,
    /// One for each file.
    pub readers: Vec<Arc<dyn FileReader>>,
}
