//! What the server says of itself, and of its types.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use arrow_flight::sql::metadata::{
    SqlInfoData, SqlInfoDataBuilder, XdbcTypeInfo, XdbcTypeInfoData, XdbcTypeInfoDataBuilder,
};
use arrow_flight::sql::{
    Nullable, Searchable, SqlInfo, SqlNullOrdering, SqlOuterJoinsSupportLevel,
    SqlSupportedCaseSensitivity, SqlSupportedGroupBy, SqlSupportedResultSetConcurrency,
    SqlSupportedResultSetType, SqlSupportedSubqueries, SqlSupportedTransaction, SqlSupportedUnions,
    SqlTransactionIsolationLevel, SupportedSqlGrammar, XdbcDataType,
};
use datafusion::arrow::ARROW_VERSION;
use lakelet_engine::{MAX_STATEMENT_BYTES, editing};

const WELL_FORMED: &str = "the values are of the kinds that the builder takes";

pub(super) static FACTS: LazyLock<SqlInfoData> = LazyLock::new(|| {
    let any_case = SqlSupportedCaseSensitivity::SqlCaseSensitivityCaseInsensitive as i32;
    let mut facts = SqlInfoDataBuilder::new();
    facts.append(SqlInfo::FlightSqlServerName, "Lakelet");
    facts.append(SqlInfo::FlightSqlServerVersion, env!("CARGO_PKG_VERSION"));
    facts.append(SqlInfo::FlightSqlServerArrowVersion, ARROW_VERSION);
    facts.append(SqlInfo::FlightSqlServerReadOnly, false);
    facts.append(SqlInfo::FlightSqlServerSql, true);
    facts.append(SqlInfo::FlightSqlServerSubstrait, false);
    let no_transactions = SqlSupportedTransaction::None as i32;
    facts.append(SqlInfo::FlightSqlServerTransaction, no_transactions);
    facts.append(SqlInfo::FlightSqlServerCancel, true);
    facts.append(SqlInfo::FlightSqlServerBulkIngestion, true);
    facts.append(SqlInfo::SqlDdlCatalog, false);
    facts.append(SqlInfo::SqlDdlSchema, true);
    facts.append(SqlInfo::SqlDdlTable, true);
    facts.append(SqlInfo::SqlIdentifierCase, any_case);
    facts.append(SqlInfo::SqlQuotedIdentifierCase, any_case);
    facts.append(SqlInfo::SqlIdentifierQuoteChar, "\"");
    facts.append(SqlInfo::SqlSearchStringEscape, "\\");
    facts.append(SqlInfo::SqlSchemaTerm, "schema");
    facts.append(SqlInfo::SqlCatalogTerm, "catalog");
    facts.append(SqlInfo::SqlCatalogAtStart, true);
    add_abilities(&mut facts);
    add_choices(&mut facts);
    add_words(&mut facts);
    add_limits(&mut facts);
    facts.build().expect(WELL_FORMED)
});

// Older JDBC drivers throw for any key that is missing, so each is given, even to say no.

fn add_abilities(facts: &mut SqlInfoDataBuilder) {
    use SqlInfo::*;
    for ability in [
        SqlAllTablesAreSelectable,
        SqlSupportsColumnAliasing,
        SqlNullPlusNullIsNull,
        SqlSupportsTableCorrelationNames,
        SqlSupportsExpressionsInOrderBy,
        SqlSupportsOrderByUnrelated,
        SqlSupportsLikeEscapeClause,
        SqlSupportsNonNullableColumns,
        SqlCorrelatedSubqueriesSupported,
    ] {
        facts.append(ability, true);
    }
    for ability in [
        SqlSupportsDifferentTableCorrelationNames,
        SqlSupportsIntegrityEnhancementFacility,
        SqlSelectForUpdateSupported,
        SqlStoredProceduresSupported,
        SqlMaxRowSizeIncludesBlobs,
        SqlTransactionsSupported,
        SqlDataDefinitionCausesTransactionCommit,
        SqlDataDefinitionsInTransactionsIgnored,
        SqlBatchUpdatesSupported,
        SqlSavepointsSupported,
        SqlNamedParametersSupported,
        SqlLocatorsUpdateCopy,
        SqlStoredFunctionsUsingCallSyntaxSupported,
    ] {
        facts.append(ability, false);
    }
}

/// Each is a set of bits.
#[rustfmt::skip]
fn add_choices(facts: &mut SqlInfoDataBuilder) {
    use SqlOuterJoinsSupportLevel::*;
    use SqlSupportedGroupBy::*;
    use SqlSupportedSubqueries::*;
    use SqlSupportedUnions::*;
    let subqueries = [SqlSubqueriesInComparisons, SqlSubqueriesInExists, SqlSubqueriesInIns, SqlSubqueriesInQuantifieds];
    for (key, choices) in [
        (SqlInfo::SqlSupportedGroupBy, bits([SqlGroupByUnrelated, SqlGroupByBeyondSelect])),
        (SqlInfo::SqlSupportedGrammar, bits([SupportedSqlGrammar::SqlMinimumGrammar])),
        (SqlInfo::SqlOuterJoinsSupportLevel, bits([SqlLimitedOuterJoins, SqlFullOuterJoins])),
        (SqlInfo::SqlSupportedSubqueries, bits(subqueries)),
        (SqlInfo::SqlSupportedUnions, bits([SqlUnion, SqlUnionAll])),
        (SqlInfo::SqlSupportedTransactionsIsolationLevels, bits([SqlTransactionIsolationLevel::SqlTransactionNone])),
        (SqlInfo::SqlSupportedResultSetTypes, bits([SqlSupportedResultSetType::SqlResultSetTypeForwardOnly])),
        (SqlInfo::SqlSupportedConcurrenciesForResultSetForwardOnly, bits([SqlSupportedResultSetConcurrency::SqlResultSetConcurrencyReadOnly])),
        (SqlInfo::SqlSupportedConcurrenciesForResultSetUnspecified, 0),
        (SqlInfo::SqlSupportedConcurrenciesForResultSetScrollSensitive, 0),
        (SqlInfo::SqlSupportedConcurrenciesForResultSetScrollInsensitive, 0),
        (SqlInfo::SqlAnsi92SupportedLevel, 0),
        (SqlInfo::SqlSchemasSupportedActions, 0),
        (SqlInfo::SqlCatalogsSupportedActions, 0),
        (SqlInfo::SqlSupportedPositionedCommands, 0),
    ] {
        facts.append(key, choices);
    }
    facts.append(SqlInfo::SqlNullOrdering, SqlNullOrdering::SqlNullsSortedAtEnd as i32);
    // The protocol says 32 bits, but JDBC, its one reader, casts it to a `Long`.
    facts.append(SqlInfo::SqlDefaultTransactionIsolation, SqlTransactionIsolationLevel::SqlTransactionNone as i64);
}

fn bits(choices: impl IntoIterator<Item: Into<i32>>) -> i32 {
    choices.into_iter().map(|choice| 1 << choice.into()).sum()
}

fn add_words(facts: &mut SqlInfoDataBuilder) {
    use SqlInfo::*;
    let keywords = Vec::from_iter(editing::keywords().map(str::to_uppercase));
    facts.append(SqlKeywords, keywords);
    facts.append(SqlExtraNameCharacters, "");
    facts.append(SqlProcedureTerm, "procedure");
    // These are about the escapes `{fn ...}`, which the server does not take.
    for functions in [
        SqlNumericFunctions,
        SqlStringFunctions,
        SqlSystemFunctions,
        SqlDatetimeFunctions,
    ] {
        facts.append(functions, Vec::<String>::new());
    }
    facts.append(SqlSupportsConvert, BTreeMap::new());
}

/// 0 stands for no limit, or none that is known.
fn add_limits(facts: &mut SqlInfoDataBuilder) {
    for key in SqlInfo::SqlMaxBinaryLiteralLength as u32..=SqlInfo::SqlMaxUsernameLength as u32 {
        if key != SqlInfo::SqlMaxRowSizeIncludesBlobs as u32 {
            facts.append(key, 0_i64);
        }
    }
    facts.append(SqlInfo::SqlMaxStatementLength, MAX_STATEMENT_BYTES as i64);
}

pub(super) static TYPES: LazyLock<XdbcTypeInfoData> = LazyLock::new(|| {
    use XdbcDataType::*;
    // The name, its kind, its digits, and what opens its quoted literals.
    let all = [
        ("BOOLEAN", XdbcBit, None, None),
        ("TINYINT", XdbcTinyint, Some(3), None),
        ("SMALLINT", XdbcSmallint, Some(5), None),
        ("INT", XdbcInteger, Some(10), None),
        ("BIGINT", XdbcBigint, Some(19), None),
        ("FLOAT", XdbcReal, Some(7), None),
        ("DOUBLE", XdbcDouble, Some(15), None),
        ("DECIMAL", XdbcDecimal, Some(38), None),
        ("VARCHAR", XdbcVarchar, None, Some("'")),
        ("BINARY", XdbcVarbinary, None, Some("X'")),
        ("DATE", XdbcDate, None, Some("DATE '")),
        ("TIME", XdbcTime, None, Some("TIME '")),
        ("TIMESTAMP", XdbcTimestamp, None, Some("TIMESTAMP '")),
    ];
    let mut types = XdbcTypeInfoDataBuilder::new();
    for (name, data_type, column_size, prefix) in all {
        types.append(XdbcTypeInfo {
            type_name: name.into(),
            data_type,
            sql_data_type: data_type,
            column_size,
            num_prec_radix: column_size.map(|_| 10),
            literal_prefix: prefix.map(str::to_owned),
            literal_suffix: prefix.map(|_| "'".into()),
            create_params: (data_type == XdbcDecimal)
                .then(|| vec!["precision".into(), "scale".into()]),
            nullable: Nullable::NullabilityNullable,
            case_sensitive: data_type == XdbcVarchar,
            searchable: Searchable::Full,
            ..XdbcTypeInfo::default()
        });
    }
    types.build().expect(WELL_FORMED)
});
