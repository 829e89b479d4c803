//! The Hive Metastore plugin of Lakelet
