//! Apache Paimon tables for Lakelet
