//! A SQL engine for Hive, Iceberg, Delta Lake and Paimon tables
