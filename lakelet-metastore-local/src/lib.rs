//! The embedded metastore of Lakelet
