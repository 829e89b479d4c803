//! Files that a query reads by their path: a string in FROM, or a call such as `read_csv`.

use datafusion::sql::sqlparser::ast::{Expr, FunctionArg, FunctionArgExpr, Value};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use lakelet_core::format::TableVersion;
use lakelet_core::{Context, Error, Result};
use lakelet_dialects::planner::Table;

use super::check_names;
use super::tokens::{Names, is_blank};
use crate::files::{self, Request};
use crate::scope::Scope;

const READERS: [&str; 5] = [
    "read_avro",
    "read_csv",
    "read_json",
    "read_orc",
    "read_parquet",
];

#[derive(Clone, Debug)]
pub(super) struct Written {
    /// Unless the files' names are to say.
    format: Option<String>,
    /// The path, and then the options.
    arguments: Vec<FunctionArg>,
}

/// Gives each string that stands where a table does a name in its place.
pub(super) fn set_aside(tokens: &mut [TokenWithSpan], names: &mut Names) {
    use Keyword::*;
    /// What holds inside one pair of brackets.
    #[derive(Clone, Copy, Default)]
    struct Level {
        /// FROM is also a word of `trim` and `extract`.
        is_call: bool,
        is_in_from: bool,
    }
    let (mut level, mut outer) = (Level::default(), Vec::new());
    let (mut previous, mut expects_table) = (NoKeyword, false);
    for token in tokens.iter_mut().filter(|token| !is_blank(token)) {
        let keyword = if let Token::Word(word) = &token.token {
            word.keyword
        } else {
            NoKeyword
        };
        expects_table = match (&token.token, keyword) {
            (Token::SingleQuotedString(path), _) if expects_table => {
                let path = FunctionArg::Unnamed(
                    Expr::value(Value::SingleQuotedString(path.clone())).into(),
                );
                token.token = Token::make_word(&names.stand_in_for(None, vec![path]), None);
                false
            }
            (Token::LParen | Token::LBracket | Token::LBrace, _) => {
                let is_call = matches!(previous, TRIM | EXTRACT | SUBSTRING | SUBSTR | OVERLAY);
                outer.push(std::mem::replace(
                    &mut level,
                    Level {
                        is_call,
                        is_in_from: false,
                    },
                ));
                false
            }
            (Token::RParen | Token::RBracket | Token::RBrace, _) => {
                level = outer.pop().unwrap_or_default();
                false
            }
            (Token::Comma, _) => level.is_in_from,
            (_, FROM | JOIN | USING) if !level.is_call && previous != DISTINCT => {
                level.is_in_from = true;
                true
            }
            (
                _,
                SELECT | WHERE | BY | HAVING | QUALIFY | VALUES | WINDOW | LIMIT | SET | WHEN | TO
                | OPTIONS,
            ) => {
                level.is_in_from = false;
                false
            }
            _ => false,
        };
        previous = keyword;
    }
}

impl Names {
    fn stand_in_for(&mut self, format: Option<String>, arguments: Vec<FunctionArg>) -> String {
        let stand_in = format!("path@@{}", self.paths.len());
        self.paths
            .insert(stand_in.clone(), Written { format, arguments });
        stand_in
    }

    /// The name that stands for a call, if it is one of a reader.
    pub(super) fn stand_in_for_call(
        &mut self,
        function: &str,
        arguments: &[FunctionArg],
    ) -> Option<String> {
        let format = function
            .strip_prefix("read_")
            .filter(|_| READERS.contains(&function))?;
        Some(self.stand_in_for(Some(format.to_owned()), arguments.to_vec()))
    }
}

impl Written {
    /// What a query calls it, unless it has an alias: the start of its file's name.
    pub(super) fn name(&self) -> String {
        let path = self
            .arguments
            .first()
            .map_or(String::new(), ToString::to_string);
        let file = path
            .trim_matches(['\'', '/'])
            .rsplit('/')
            .next()
            .unwrap_or_default();
        let stem = file.split('.').next().filter(|stem| !stem.is_empty());
        stem.unwrap_or("file").to_lowercase()
    }

    pub(super) async fn open(&self, version: Option<TableVersion>, scope: &Scope) -> Result<Table> {
        let mut request = Request {
            format: self.format.clone(),
            version,
            ..Request::default()
        };
        let misuse = || {
            Error::invalid(
                "a reader takes a path, and then options such as header => false, all of them constant",
            )
        };
        let text = |value: &Expr| {
            Ok::<_, Error>(
                super::surroundings(scope)
                    .constant(value)?
                    .filter(|value| !value.is_null())
                    .ok_or_else(misuse)?
                    .to_string(),
            )
        };
        for (position, argument) in self.arguments.iter().enumerate() {
            match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(path)) if position == 0 => {
                    request.path = text(path)?
                }
                FunctionArg::Named {
                    name,
                    arg: FunctionArgExpr::Expr(value),
                    ..
                } if position > 0 => drop(
                    request
                        .options
                        .insert(name.value.to_lowercase(), text(value)?),
                ),
                // As DuckDB has them.
                FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::BinaryOp { left, op, right }))
                    if op.to_string() == "=" =>
                {
                    drop(
                        request
                            .options
                            .insert(left.to_string().to_lowercase(), text(right)?),
                    )
                }
                _ => return Err(misuse()),
            }
        }
        if request.path.is_empty() {
            return Err(misuse());
        }
        let path = lakelet_core::redaction::text(&request.path).into_owned();
        let provider = files::open(request, scope)
            .await
            .and_then(|provider| check_names(&provider.schema()).map(|()| provider));
        Ok(Table::of(
            provider.context(|| format!("cannot read '{path}'"))?,
        ))
    }
}
