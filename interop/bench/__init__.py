"""Times Lakelet beside other engines: `cargo xtask bench` and `bench-text`."""
