//! The SQL front end. Each family of statements has a module that parses and runs it. Only queries
//! go to DataFusion, whose parser knows little of Hive's DDL and of ATTACH.

mod alter;
mod change;
mod column_type;
mod connect;
mod copy;
mod create;
mod cursor;
mod describe;
mod drop;
mod functions;
mod harmless;
mod information_schema;
mod insert;
mod keywords;
mod lexer;
mod places;
mod query;
mod redaction;
mod schema;
mod secret;
mod set;
mod show;
mod show_create;
mod sources;
mod summarize;
mod table;
mod table_changes;
mod temporary;
mod upkeep;
mod view;
mod view_names;

use datafusion::arrow::datatypes::{DataType, SchemaRef};
use lakelet_core::{Error, ErrorKind, Result};
use lakelet_dialects::foreign::Dialect;

use self::cursor::Cursor;
pub use self::keywords::{is_keyword, keywords};
pub(crate) use self::lexer::{Kind, Lexer, split_in};
pub use self::lexer::{Statements, split_statements};
pub(crate) use self::places::located;
pub(crate) use self::query::in_lower_case;
pub use self::redaction::{message_without_values, without_values};
pub use self::set::starts_with_setting;
pub(crate) use self::sources::{columns_of, latest_rows};
use crate::rows::Rows;
use crate::scope::{Scope, SharedScope};

/// The longest statement.
pub const MAX_STATEMENT_BYTES: usize = 16 << 20;

/// First words of statements that other engines run and Lakelet does not.
const REFUSED: [&str; 15] = [
    "add",
    "analyze",
    "begin",
    "cache",
    "call",
    "checkpoint",
    "commit",
    "deallocate",
    "execute",
    "grant",
    "prepare",
    "refresh",
    "revoke",
    "rollback",
    "start",
];

/// What a statement takes and gives, as far as that is known without values for its parameters.
#[derive(Debug, Default)]
pub struct Description {
    /// The columns of a query.
    pub columns: Option<SchemaRef>,
    /// The type that each parameter should have.
    pub parameters: Vec<Option<DataType>>,
}

#[derive(Debug)]
pub(crate) enum Statement {
    Query(query::Query),
    Insert(insert::Insert),
    Change(Box<change::Change>),
    Harmless(harmless::Harmless),
    Copy(copy::CopyTo),
    Connect(connect::Connect),
    Secret(secret::SecretChange),
    Set(set::Set),
    Show(show::Show),
    Describe(describe::Describe),
    Schema(schema::SchemaChange),
    Table(table::TableChange),
    Chore(upkeep::Chore),
    Restore(Box<upkeep::Restore>),
    View(Box<view::ViewChange>),
    TemporaryTable(temporary::CreateTemporary),
    Summarize(query::Query),
}

impl Statement {
    /// `None` if the text holds only blanks and comments.
    pub(crate) fn parse(sql: &str, dialect: Option<Dialect>) -> Result<Option<Self>> {
        if sql.len() > MAX_STATEMENT_BYTES {
            let mebibytes = MAX_STATEMENT_BYTES >> 20;
            let message = format!("the statement is longer than {mebibytes} MiB");
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }
        let Statements { complete, rest } = split_in(sql, dialect);
        let last = (!rest.is_empty()).then_some(rest);
        let mut texts = complete.into_iter().chain(last);
        let Some(text) = texts.next() else {
            return Ok(None);
        };
        if texts.next().is_some() {
            return Err(Error::invalid(
                "there are several statements where one is expected",
            ));
        }
        let start = text.as_ptr().addr() - sql.as_ptr().addr();
        (Self::parse_one(text, dialect).map(Some)).map_err(|error| error.shifted(start as isize))
    }

    fn parse_one(text: &str, dialect: Option<Dialect>) -> Result<Self> {
        let mut cursor = Cursor::in_dialect(text, dialect)?;
        let first = cursor.word_at(0);
        let second = cursor.word_at(1);
        let statement = match (first.as_str(), second.as_str()) {
            _ if secret::SecretChange::starts(&cursor) => {
                Self::Secret(secret::SecretChange::parse(&mut cursor)?)
            }
            _ if change::Change::starts(&cursor) => {
                Self::Change(Box::new(change::Change::parse(&mut cursor)?))
            }
            _ if view::ViewChange::starts(&cursor) => {
                Self::View(Box::new(view::ViewChange::parse(&mut cursor)?))
            }
            _ if let Some(create) = temporary::CreateTemporary::parse(&mut cursor)? => {
                Self::TemporaryTable(create)
            }
            _ if cursor.take("summarize") => Self::Summarize(query::Query::or_table(&mut cursor)?),
            ("attach" | "detach" | "use", _) => {
                Self::Connect(connect::Connect::parse(&mut cursor)?)
            }
            ("set" | "reset", _) => Self::Set(set::Set::parse(&mut cursor)?),
            ("describe" | "desc", _) | ("show", "columns") => {
                Self::Describe(describe::Describe::parse(&mut cursor)?)
            }
            ("show", _) => Self::Show(show::Show::parse(&mut cursor)?),
            ("create" | "drop", "schema" | "database") => {
                Self::Schema(schema::SchemaChange::parse(&mut cursor)?)
            }
            ("create", "table" | "external" | "or")
            | ("comment", _)
            | ("drop" | "alter", "table")
            | ("msck" | "repair", _) => Self::Table(table::TableChange::parse(&mut cursor)?),
            ("optimize" | "vacuum", _) => Self::Chore(upkeep::Chore::parse(&mut cursor)?),
            ("restore", _) => Self::Restore(Box::new(upkeep::Restore::parse(&mut cursor)?)),
            ("insert", _) | ("explain", "insert") => {
                Self::Insert(insert::Insert::parse(&mut cursor)?)
            }
            ("install" | "load", _) | ("force", "install") | ("add", "jar" | "jars") => {
                Self::Harmless(harmless::Harmless::parse(&mut cursor)?)
            }

            ("create" | "drop" | "alter", _) => {
                return Err(refusal(&format!("{first} {second}").to_uppercase()));
            }
            (first, _) if REFUSED.contains(&first) => return Err(refusal(&first.to_uppercase())),
            ("copy", _) => Self::Copy(cursor.parse_rest_in_dialect(copy::CopyTo::parse)?),
            _ => Self::Query(cursor.parse_rest_in_dialect(query::Query::parse_in)?),
        };
        cursor.expect_end()?;
        Ok(statement)
    }

    pub(crate) async fn describe(self, session: &SharedScope) -> Result<Description> {
        let scope = session.snapshot();
        match self {
            Self::Query(query) => query.describe(&scope).await,
            Self::Insert(insert) if !insert.is_explained => insert.describe(&scope).await,
            Self::Change(change) if !change.is_explained() => Ok(change.describe()),
            Self::Show(_)
            | Self::Describe(_)
            | Self::Change(_)
            | Self::Insert(_)
            | Self::Summarize(_) => Ok(Description {
                columns: self.run(session, scope).await?.map(|rows| rows.schema()),
                parameters: Vec::new(),
            }),
            Self::Chore(chore) => Ok(Description {
                columns: Some(chore.columns()?),
                parameters: Vec::new(),
            }),
            _ => Ok(Description::default()),
        }
    }

    pub(crate) async fn run(self, session: &SharedScope, scope: Scope) -> Result<Option<Rows>> {
        match &self {
            Self::Copy(_) => scope.require_operator("COPY TO")?,
            Self::Secret(_) => scope.require_operator("CREATE SECRET or DROP SECRET")?,
            Self::Connect(connect::Connect::Attach { .. }) => scope.require_operator("ATTACH")?,
            _ => {}
        }
        let may_have_query = matches!(
            self,
            Self::Query(_)
                | Self::Insert(_)
                | Self::Change(_)
                | Self::Table(_)
                | Self::Copy(_)
                | Self::TemporaryTable(_)
                | Self::Summarize(_)
        );
        if scope.parameters.is_some() && !may_have_query {
            return Err(Error::invalid("this statement takes no parameters"));
        }
        match self {
            Self::Query(query) => {
                (query.plan(&scope).await).map(|plan| Some(Rows::of_plan(scope, plan)))
            }
            Self::Show(show) => show.run(scope).await.map(Some),
            Self::Describe(describe) => describe.run(scope).await.map(Some),
            Self::Insert(insert) if insert.is_explained => insert.explain(scope).await.map(Some),
            Self::Insert(insert) => insert.run(scope).await.map(|()| None),
            Self::Summarize(query) => summarize::rows(query, scope).await.map(Some),
            Self::View(change) => change.run(session, &scope).await.map(|()| None),
            Self::TemporaryTable(create) => create.run(session, scope).await.map(|()| None),
            Self::Table(change)
                if let Some(name) = change.dropped_name()
                    && temporary::drop(name, false, session)? =>
            {
                Ok(None)
            }
            Self::Change(change) => change.run(scope).await,
            Self::Chore(chore) => chore.run(scope).await.map(Some),
            Self::Restore(restore) => restore.run(&scope).await.map(|()| None),
            Self::Harmless(harmless) => harmless.run(&scope).map(|()| None),
            Self::Copy(copy) => copy.run(scope).await.map(|()| None),
            Self::Connect(connect) => connect.run(session, &scope).await.map(|()| None),
            Self::Secret(change) => session.update(|scope| change.run(scope)).map(|()| None),
            Self::Set(set) => {
                (session.update(|lasting| set.run(lasting, &scope.notices))).map(|()| None)
            }
            Self::Schema(change) => change.run(&scope).await.map(|()| None),
            Self::Table(change) => change.run(&scope).await.map(|()| None),
        }
    }
}

/// Parses one statement without running it, for the fuzzer.
pub fn check_syntax(sql: &str) -> Result<()> {
    Statement::parse(sql, None).map(|_| ())
}

fn refusal(what: &str) -> Error {
    Error::unsupported(format!("{what} is not supported"))
}

/// Such as `1 row` or `2 rows`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A name, in Lakelet's own dialect.
pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const SAMPLES: [&str; 12] = [
        "CREATE TABLE t (a int NOT NULL, b date, PRIMARY KEY (a) NOT ENFORCED) PARTITIONED BY (bucket(4, a), b) AS VALUES (1, 'é')",
        "INSERT OVERWRITE TABLE a.b PARTITION (p = 'é', q) (x, `y`) SELECT 1, 2",
        "INSTALL hive_metastore FROM community",
        "CREATE EXTERNAL TABLE a.b (x map<int,struct<y:decimal(3,1)>> COMMENT 'é') PARTITIONED BY (p date) ROW FORMAT \
         DELIMITED FIELDS TERMINATED BY '\\001' STORED AS TEXTFILE LOCATION '/t' TBLPROPERTIES ('k' = '\\u00e9')",
        "CREATE TABLE t (a int, p string) PARTITIONED BY (p) WITH (format = 'text', location = '/t')",
        "ATTACH 'thrift://h:1' AS h (TYPE hms, READ_ONLY, uri ['a', 'b'])",
        "SET a.b-c = 'é' -- note",
        "SHOW TABLES EXTENDED IN a.b LIKE 'é%'",
        "ALTER TABLE t ADD IF NOT EXISTS PARTITION (p = -1.5, q = NULL) LOCATION '/p'",
        "ALTER TABLE t DROP IF EXISTS PARTITION (p = DATE '2026-01-01'), PARTITION (q = NULL)",
        "SELECT E'\\'', $$;$$ FROM `t` FOR VERSION AS OF 3 /* é /* */ */",
        "COPY (SELECT 1) TO '/t.csv' STORED AS CSV",
    ];

    #[test]
    fn the_samples_parse() {
        for sample in SAMPLES {
            assert!(
                Statement::parse(sample, None).unwrap().is_some(),
                "{sample}"
            );
        }
    }

    proptest! {
        #[test]
        fn a_damaged_statement_parses_or_is_refused(
            sample in prop::sample::select(&SAMPLES[..]),
            at in any::<prop::sample::Index>(),
            dialect in prop::option::of(prop::sample::select(vec![Dialect::Hive, Dialect::Spark, Dialect::Trino])),
            removed in 0..40usize,
            inserted in "['\"`\\\\()<>,.;=$é0 -]{0,3}",
        ) {
            let mut text: Vec<char> = sample.chars().collect();
            let start = at.index(text.len());
            text.splice(start..text.len().min(start + removed), inserted.chars());
            let text = String::from_iter(text);
            if let Err(error) = Statement::parse(&text, dialect) {
                prop_assert_ne!(error.kind(), ErrorKind::Internal);
                let span = located(error, &text).span();
                prop_assert!(span.is_none_or(|span| text.get(span).is_some()));
            }
        }
    }
}
