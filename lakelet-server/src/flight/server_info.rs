//! What the server says of itself, and of its types.

use std::sync::LazyLock;

use arrow_flight::sql::metadata::{
    SqlInfoData, SqlInfoDataBuilder, XdbcTypeInfo, XdbcTypeInfoData, XdbcTypeInfoDataBuilder,
};
use arrow_flight::sql::{
    Nullable, Searchable, SqlInfo, SqlSupportedCaseSensitivity, SqlSupportedTransaction,
    XdbcDataType,
};

pub(super) static FACTS: LazyLock<SqlInfoData> = LazyLock::new(|| {
    let any_case = SqlSupportedCaseSensitivity::SqlCaseSensitivityCaseInsensitive as i32;
    let mut facts = SqlInfoDataBuilder::new();
    facts.append(SqlInfo::FlightSqlServerName, "Lakelet");
    facts.append(SqlInfo::FlightSqlServerVersion, env!("CARGO_PKG_VERSION"));
    facts.append(
        SqlInfo::FlightSqlServerArrowVersion,
        datafusion::arrow::ARROW_VERSION,
    );
    facts.append(SqlInfo::FlightSqlServerReadOnly, false);
    facts.append(SqlInfo::FlightSqlServerSql, true);
    facts.append(SqlInfo::FlightSqlServerSubstrait, false);
    facts.append(
        SqlInfo::FlightSqlServerTransaction,
        SqlSupportedTransaction::None as i32,
    );
    facts.append(SqlInfo::FlightSqlServerCancel, true);
    facts.append(SqlInfo::FlightSqlServerBulkIngestion, false);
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
    facts.append(SqlInfo::SqlTransactionsSupported, false);
    facts
        .build()
        .expect("the values are of the kinds that the builder takes")
});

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
    types
        .build()
        .expect("the values are of the kinds that the builder takes")
});
