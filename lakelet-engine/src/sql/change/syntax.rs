//! Parses DELETE, UPDATE, MERGE and TRUNCATE into one form, that of a MERGE.
//!
//! sqlparser's own statements lack `SET *` and `INSERT *`, and take clauses that mean nothing here.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Ident, TableAlias, TableWithJoins, Value, VisitMut, VisitorMut,
};
use datafusion::sql::sqlparser::keywords::Keyword::{self, *};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;
use lakelet_core::write::Operation;
use lakelet_dialects::planner::Pairing;

type Parsed<T> = Result<T, ParserError>;

#[derive(Clone, Debug)]
pub(super) struct Syntax {
    pub(super) operation: Operation,
    pub(super) name: Vec<Ident>,
    pub(super) alias: Option<TableAlias>,
    pub(super) source: Vec<TableWithJoins>,
    pub(super) condition: Option<Expr>,
    pub(super) clauses: Vec<Clause>,
    /// The keys of TRUNCATE's PARTITION clause.
    pub(super) partition_keys: Vec<String>,
}

#[derive(Clone, Debug)]
pub(super) struct Clause {
    pub(super) pairing: Pairing,
    pub(super) condition: Option<Expr>,
    /// `None` for DELETE. It inserts if its rows are not in the target, and otherwise updates.
    pub(super) values: Option<Values>,
}

/// A value is `None` where it is DEFAULT.
#[derive(Clone, Debug)]
pub(super) enum Values {
    /// `*`.
    OfSource,
    /// One for each column of the table.
    InOrder(Vec<Option<Expr>>),
    Named(Vec<(Vec<Ident>, Option<Expr>)>),
}

impl Syntax {
    pub(super) fn parse(parser: &mut Parser<'_>) -> Parsed<Self> {
        let operation = match parser.expect_one_of_keywords(&[DELETE, UPDATE, MERGE, TRUNCATE])? {
            DELETE => parser.expect_keyword_is(FROM).map(|()| Operation::Delete)?,
            UPDATE => Operation::Update,
            MERGE => optional(parser, INTO, Operation::Merge),
            _ => optional(parser, TABLE, Operation::Truncate),
        };
        let mut change = Self {
            operation,
            name: dotted_name(parser)?,
            alias: None,
            source: Vec::new(),
            condition: None,
            clauses: Vec::new(),
            partition_keys: Vec::new(),
        };
        if operation != Operation::Truncate {
            change.alias = parser.maybe_parse_table_alias()?;
        }
        match operation {
            Operation::Merge => change.merge(parser)?,
            Operation::Truncate => change.truncate(parser)?,
            Operation::Update => {
                parser.expect_keyword_is(SET)?;
                let values = assignments(parser)?;
                change.for_matches(parser, FROM, Some(values))?;
            }
            _ => change.for_matches(parser, USING, None)?,
        }
        match parser.peek_token().token {
            Token::EOF => Ok(change),
            _ => parser.expected("end of statement", parser.peek_token()),
        }
    }

    fn for_matches(
        &mut self,
        parser: &mut Parser<'_>,
        before_source: Keyword,
        values: Option<Values>,
    ) -> Parsed<()> {
        if parser.parse_keyword(before_source) {
            self.source = parser.parse_comma_separated(Parser::parse_table_and_joins)?;
        }
        self.condition = condition_after(parser, WHERE)?;
        self.clauses.push(Clause::for_all_matches(values));
        Ok(())
    }

    fn truncate(&mut self, parser: &mut Parser<'_>) -> Parsed<()> {
        self.clauses.push(Clause::for_all_matches(None));
        if !parser.parse_keyword(PARTITION) {
            return Ok(());
        }
        let binary = |left, op, right| Expr::BinaryOp {
            left: Box::new(left),
            op,
            right: Box::new(right),
        };
        let tests = in_brackets(parser, |parser| {
            let key = parser.parse_identifier()?;
            self.partition_keys.push(key.value.clone());
            parser.expect_token(&Token::Eq)?;
            Ok(match parser.parse_expr()? {
                Expr::Value(value) if value.value == Value::Null => {
                    Expr::IsNull(Box::new(Expr::Identifier(key)))
                }
                value => binary(Expr::Identifier(key), BinaryOperator::Eq, value),
            })
        })?;
        self.condition = tests
            .into_iter()
            .reduce(|all, test| binary(all, BinaryOperator::And, test));
        Ok(())
    }

    fn merge(&mut self, parser: &mut Parser<'_>) -> Parsed<()> {
        parser.expect_keyword_is(USING)?;
        self.source.push(parser.parse_table_and_joins()?);
        parser.expect_keyword_is(ON)?;
        self.condition = Some(parser.parse_expr()?);
        while self.clauses.is_empty() || parser.peek_keyword(WHEN) {
            let start = parser.peek_token().span.start;
            let clause = Clause::parse(parser)?;
            let takes_all =
                |earlier: &Clause| earlier.pairing == clause.pairing && earlier.condition.is_none();
            if self.clauses.iter().any(takes_all) {
                let problem = format!("an earlier WHEN without AND leaves this one no rows{start}");
                return Err(ParserError::ParserError(problem));
            }
            self.clauses.push(clause);
        }
        Ok(())
    }

    /// All of them, but for those inside the source.
    pub(super) fn expressions(&mut self) -> Vec<&mut Expr> {
        let mut all = Vec::from_iter(&mut self.condition);
        for clause in &mut self.clauses {
            all.extend(&mut clause.condition);
            match &mut clause.values {
                Some(Values::InOrder(values)) => all.extend(values.iter_mut().flatten()),
                Some(Values::Named(values)) => {
                    all.extend(values.iter_mut().flat_map(|(_, value)| value))
                }
                Some(Values::OfSource) | None => {}
            }
        }
        all
    }
}

impl VisitMut for Syntax {
    fn visit<V: VisitorMut>(&mut self, visitor: &mut V) -> ControlFlow<V::Break> {
        self.source.visit(visitor)?;
        self.expressions()
            .into_iter()
            .try_for_each(|expr| expr.visit(visitor))
    }
}

impl Clause {
    fn for_all_matches(values: Option<Values>) -> Self {
        Self {
            pairing: Pairing::Both,
            condition: None,
            values,
        }
    }

    fn parse(parser: &mut Parser<'_>) -> Parsed<Self> {
        parser.expect_keyword_is(WHEN)?;
        let is_unmatched = parser.parse_keyword(NOT);
        parser.expect_keyword_is(MATCHED)?;
        let by_source = is_unmatched
            && parser.parse_keyword(BY)
            && parser.expect_one_of_keywords(&[SOURCE, TARGET])? == SOURCE;
        let condition = condition_after(parser, AND)?;
        parser.expect_keyword_is(THEN)?;
        let (pairing, actions): (_, &[_]) = match (is_unmatched, by_source) {
            (false, _) => (Pairing::Both, &[UPDATE, DELETE]),
            (true, false) => (Pairing::SourceOnly, &[INSERT]),
            (true, true) => (Pairing::TargetOnly, &[UPDATE, DELETE]),
        };
        let values = match parser.expect_one_of_keywords(actions)? {
            DELETE => None,
            INSERT => Some(insertion(parser)?),
            _ => {
                parser.expect_keyword_is(SET)?;
                let has_star = pairing == Pairing::Both && parser.consume_token(&Token::Mul);
                Some(if has_star {
                    Values::OfSource
                } else {
                    assignments(parser)?
                })
            }
        };
        Ok(Self {
            pairing,
            condition,
            values,
        })
    }
}

fn insertion(parser: &mut Parser<'_>) -> Parsed<Values> {
    if parser.consume_token(&Token::Mul) {
        return Ok(Values::OfSource);
    }
    if parser.parse_keyword(VALUES) {
        return in_brackets(parser, value).map(Values::InOrder);
    }
    let columns = in_brackets(parser, dotted_name)?;
    parser.expect_keyword_is(VALUES)?;
    paired(parser, columns).map(Values::Named)
}

fn assignments(parser: &mut Parser<'_>) -> Parsed<Values> {
    let each = parser.parse_comma_separated(|parser| {
        if parser.peek_token().token == Token::LParen {
            let columns = in_brackets(parser, dotted_name)?;
            parser.expect_token(&Token::Eq)?;
            return paired(parser, columns);
        }
        let column = dotted_name(parser)?;
        parser.expect_token(&Token::Eq)?;
        Ok(vec![(column, value(parser)?)])
    });
    Ok(Values::Named(each?.concat()))
}

/// A list of values, one for each of these columns.
fn paired(
    parser: &mut Parser<'_>,
    columns: Vec<Vec<Ident>>,
) -> Parsed<Vec<(Vec<Ident>, Option<Expr>)>> {
    let start = parser.peek_token().span.start;
    let values = in_brackets(parser, value)?;
    if values.len() != columns.len() {
        let [values, columns] = [values.len(), columns.len()];
        let problem = format!(
            "the number of values is {values}, and the number of columns is {columns}{start}"
        );
        return Err(ParserError::ParserError(problem));
    }
    Ok(columns.into_iter().zip(values).collect())
}

fn value(parser: &mut Parser<'_>) -> Parsed<Option<Expr>> {
    let is_default =
        parser.peek_nth_token(1).token != Token::Period && parser.parse_keyword(DEFAULT);
    (!is_default).then(|| parser.parse_expr()).transpose()
}

fn condition_after(parser: &mut Parser<'_>, keyword: Keyword) -> Parsed<Option<Expr>> {
    parser
        .parse_keyword(keyword)
        .then(|| parser.parse_expr())
        .transpose()
}

fn dotted_name(parser: &mut Parser<'_>) -> Parsed<Vec<Ident>> {
    let mut parts = vec![parser.parse_identifier()?];
    while parser.consume_token(&Token::Period) {
        parts.push(parser.parse_identifier()?);
    }
    Ok(parts)
}

fn in_brackets<'a, T>(
    parser: &mut Parser<'a>,
    item: impl FnMut(&mut Parser<'a>) -> Parsed<T>,
) -> Parsed<Vec<T>> {
    parser.expect_token(&Token::LParen)?;
    let items = parser.parse_comma_separated(item)?;
    parser.expect_token(&Token::RParen).map(|_| items)
}

fn optional(parser: &mut Parser<'_>, keyword: Keyword, operation: Operation) -> Operation {
    let _ = parser.parse_keyword(keyword);
    operation
}
