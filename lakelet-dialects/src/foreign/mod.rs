//! The SQL of Hive, Spark and Trino, for typed statements and stored views alike.
//!
//! Nothing reaches the planner unless this module knows what the engine means by it. `grammar` parses the text,
//! and `syntax` refuses every clause that is not on its list. The planner then resolves the names, and hands each
//! operator and function back to `meaning` with the types of its arguments. `operators` and `functions` build the
//! expression that gives the engine's answer for those types, or refuse.

mod datum;
mod functions;
mod grammar;
mod json;
mod kernel;
mod meaning;
mod operators;
mod printing;
mod rules;
mod syntax;
mod trino_types;
mod value;

use std::fmt::Display;

use datafusion::execution::SessionState;
use lakelet_core::Error;

pub use self::functions::{Listed, list_functions};
pub use self::grammar::Grammar;
pub(crate) use self::grammar::parse;
pub use self::rules::Dialect;
pub(crate) use self::rules::{Rules, SPARK_SETTING};
pub(crate) use self::syntax::selects_all;
pub use self::syntax::translate;
pub(crate) use self::trino_types::{parse_trino_type, trino_type_name};
use crate::planner::Surroundings;

/// What one statement's SQL means.
#[derive(Clone, Copy, Debug)]
pub struct Language {
    /// Not for Lakelet's own dialect.
    chosen: Option<Rules>,
    /// In Lakelet's own dialect, a function whose name is free is the first of these that takes its arguments.
    lenders: [Rules; 2],
}

impl Language {
    /// Spark's is in ANSI mode if `is_ansi`.
    pub fn new(dialect: Option<Dialect>, is_ansi: bool, state: &SessionState) -> Self {
        let rules = |dialect| Rules::of_session(dialect, state);
        Self {
            chosen: dialect.map(|dialect| match dialect {
                Dialect::Spark => rules(dialect).with_strict(is_ansi),
                _ => rules(dialect),
            }),
            lenders: [Dialect::Trino, Dialect::Spark].map(|dialect| Rules {
                is_lent: true,
                ..rules(dialect)
            }),
        }
    }

    /// With no tables and no parameters.
    pub fn surroundings<'a>(&'a self, state: &'a SessionState) -> Surroundings<'a> {
        let mut around = Surroundings::new(state);
        match &self.chosen {
            Some(rules) => around.dialect = Some(rules),
            None => around.lenders = self.lenders.each_ref().map(|rules| Some(rules as _)),
        }
        around
    }
}

/// The refusal of a construct that is not known to mean the same here.
pub fn untranslatable(construct: impl Display) -> Error {
    Error::unsupported(format!(
        "the SQL uses {:.200}, which has no exact translation",
        construct.to_string()
    ))
}
