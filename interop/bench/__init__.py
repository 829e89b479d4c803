"""Times TPC-H on Hive Parquet tables beside other engines. This is `cargo xtask bench`."""
