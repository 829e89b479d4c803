//! Delta Lake tables for Lakelet
