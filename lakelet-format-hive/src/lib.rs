//! Hive tables for Lakelet
