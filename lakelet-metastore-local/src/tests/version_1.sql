-- A catalog of format version 1. Users have files like it, so never change this one.
PRAGMA application_id = 1280003156;
PRAGMA user_version = 1;
CREATE TABLE databases (
    name TEXT PRIMARY KEY,
    record TEXT NOT NULL
) STRICT;
INSERT INTO databases VALUES('default','{}');
INSERT INTO databases VALUES('sales','{"location":"s3a://lake/sales","comment":"what we sold","parameters":{"team":"data"}}');
CREATE TABLE tables (
    id INTEGER PRIMARY KEY,
    database_name TEXT NOT NULL REFERENCES databases,
    name TEXT NOT NULL,
    record TEXT NOT NULL,
    UNIQUE (database_name, name)
) STRICT;
INSERT INTO tables VALUES(1,'sales','orders','{"kind":"MANAGED_TABLE","owner":"ana","storage":{"columns":[{"name":"id","hive_type":"bigint","comment":"the key"}],"location":"s3a://lake/sales/orders","input_format":"In","output_format":"Out","serde":"SerDe","serde_parameters":{"field.delim":"\u0001"},"bucket_columns":["id"],"bucket_count":4,"parameters":{"a":"b"}},"partition_keys":[{"name":"city","hive_type":"string"}],"parameters":{"comment":"orders"},"view_original_text":null,"view_expanded_text":null}');
INSERT INTO tables VALUES(2,'sales','recent','{"kind":"VIRTUAL_VIEW","owner":null,"storage":{"columns":[],"location":null,"input_format":null,"output_format":null,"serde":null,"serde_parameters":{},"bucket_columns":[],"bucket_count":null,"parameters":{}},"partition_keys":[],"parameters":{},"view_original_text":"FROM orders","view_expanded_text":"FROM sales.orders"}');
CREATE TABLE partitions (
    table_id INTEGER NOT NULL REFERENCES tables ON DELETE CASCADE,
    partition_values TEXT NOT NULL, -- A JSON array of strings.
    record TEXT NOT NULL,
    PRIMARY KEY (table_id, partition_values)
) STRICT;
INSERT INTO partitions VALUES(1,'["Zürich/\"old\""]','{"storage":{"columns":[],"location":"s3a://lake/elsewhere","input_format":null,"output_format":null,"serde":null,"serde_parameters":{},"bucket_columns":[],"bucket_count":null,"parameters":{}},"parameters":{"numRows":"7"}}');
