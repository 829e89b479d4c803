//! Finds columns by the names that a file gives them, such as `Order Date` for `order_date`.

use std::collections::HashMap;

use datafusion::arrow::datatypes::Fields;
use lakelet_core::{Error, Result};

pub(super) struct Names {
    pub(super) fields: Fields,
    exact: HashMap<String, usize>,
    loose: HashMap<String, Vec<usize>>,
}

/// The best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    Exact,
    ButForCase,
    ButForPunctuation,
}

/// What a file has for a column.
#[derive(Clone, Copy)]
pub(super) struct Match {
    pub(super) place: usize,
    likeness: Likeness,
    has_rival: bool,
}

impl Names {
    pub(super) fn new(fields: &Fields) -> Self {
        let mut names = Self {
            fields: fields.clone(),
            exact: HashMap::new(),
            loose: HashMap::new(),
        };
        for (column, field) in fields.iter().enumerate() {
            names.exact.insert(field.name().clone(), column);
            let alike = names.loose.entry(loose(field.name())).or_default();
            alike.push(column);
        }
        names
    }

    /// For each column, the place of the name that is most like its own.
    pub(super) fn matches(
        &self,
        given: impl Iterator<Item = (usize, impl AsRef<str>)>,
    ) -> Vec<Option<Match>> {
        let mut matches = vec![None::<Match>; self.fields.len()];
        for (place, name) in given {
            let Some((column, likeness)) = self.column_named(name.as_ref()) else {
                continue;
            };
            match &mut matches[column] {
                Some(best) if best.likeness <= likeness => {
                    best.has_rival |= best.likeness == likeness
                }
                slot => {
                    *slot = Some(Match {
                        place,
                        likeness,
                        has_rival: false,
                    })
                }
            }
        }
        matches
    }

    pub(super) fn refuse_rivals(&self, matches: &[Option<Match>]) -> Result<()> {
        let has_rival = |found: &Option<Match>| found.is_some_and(|found| found.has_rival);
        let Some(column) = matches.iter().position(has_rival) else {
            return Ok(());
        };
        let name = self.fields[column].name();
        Err(Error::invalid(format!("it names `{name}` twice")))
    }

    fn column_named(&self, name: &str) -> Option<(usize, Likeness)> {
        if let Some(column) = self.exact.get(name) {
            return Some((*column, Likeness::Exact));
        }
        let alike = self.loose.get(&loose(name))?;
        let lower = name.trim().to_lowercase();
        let is_same = |column: &&usize| self.fields[**column].name().to_lowercase() == lower;
        match (alike.iter().find(is_same), alike.as_slice()) {
            (Some(column), _) => Some((*column, Likeness::ButForCase)),
            (None, [only]) => Some((*only, Likeness::ButForPunctuation)),
            _ => None,
        }
    }
}

/// The first character always counts, since `_id` is not `id`.
fn loose(name: &str) -> String {
    let mut characters = name.trim().chars();
    let first = characters.next();
    let rest = characters.filter(|character| character.is_alphanumeric());
    let kept = first.into_iter().chain(rest);
    kept.flat_map(char::to_lowercase).collect()
}
