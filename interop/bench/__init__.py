"""Times Lakelet beside other engines: this is `cargo xtask bench`."""
