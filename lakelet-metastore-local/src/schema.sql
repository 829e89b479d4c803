-- Each `record` is JSON, in the form that stored.rs defines.
CREATE TABLE databases (
    name TEXT PRIMARY KEY,
    record TEXT NOT NULL
) STRICT;

CREATE TABLE tables (
    id INTEGER PRIMARY KEY,
    database_name TEXT NOT NULL REFERENCES databases,
    name TEXT NOT NULL,
    record TEXT NOT NULL,
    UNIQUE (database_name, name)
) STRICT;

CREATE TABLE partitions (
    table_id INTEGER NOT NULL REFERENCES tables ON DELETE CASCADE,
    partition_values TEXT NOT NULL, -- A JSON array of strings.
    record TEXT NOT NULL,
    PRIMARY KEY (table_id, partition_values)
) STRICT;

INSERT INTO databases VALUES ('default', '{}');
