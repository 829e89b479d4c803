//! Apache Iceberg tables for Lakelet
