//! One Data Catalog: its records, and Glue's operations on them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::expression::Expression;

/// A reply, or an error code.
pub type Outcome<T = Value> = Result<T, &'static str>;

const MISSING: &str = "EntityNotFoundException";
const EXISTS: &str = "AlreadyExistsException";
const TOO_MANY: &str = "ValidationException";

/// `BatchGetPartition` leaves the keys past this many unprocessed.
const FETCHED_PER_CALL: usize = 7;

#[derive(Default)]
pub struct Catalog {
    databases: BTreeMap<String, Database>,
    /// Makes pages no longer than this, with an empty one after each.
    pub short_pages: Option<usize>,
    /// As an emulator does.
    pub ignores_segments: bool,
}

struct Database {
    record: Value,
    tables: BTreeMap<String, Table>,
}

pub struct Table {
    pub record: Value,
    pub archived_versions: usize,
    /// The answer to `GetUnfilteredTableMetadata`. Without one, that call is denied.
    pub grant: Option<Value>,
    /// By their values, as JSON.
    partitions: BTreeMap<String, Value>,
}

impl Table {
    pub fn add_partition(&mut self, record: Value) {
        self.partitions.insert(record["Values"].to_string(), record);
    }

    pub fn replace(&mut self, mut record: Value) {
        let version: u32 = text(&self.record["VersionId"]).parse().unwrap();
        record["VersionId"] = (version + 1).to_string().into();
        self.record = record;
    }
}

impl Catalog {
    pub fn add_database(&mut self, record: Value) {
        let (name, tables) = (text(&record["Name"]).to_owned(), BTreeMap::new());
        self.databases.insert(name, Database { record, tables });
    }

    pub fn add_table(&mut self, database: &str, mut record: Value) -> &mut Table {
        record["VersionId"] = "0".into();
        let tables = &mut self.databases.get_mut(database).unwrap().tables;
        let name = text(&record["Name"]).to_owned();
        tables.entry(name).or_insert(Table {
            record,
            archived_versions: 0,
            grant: None,
            partitions: BTreeMap::new(),
        })
    }

    /// Follows a link to another database of this catalog.
    pub fn tables(&mut self, database: &str) -> Outcome<&mut BTreeMap<String, Table>> {
        let record = &self.databases.get(database).ok_or(MISSING)?.record;
        let target = record["TargetDatabase"]["DatabaseName"].as_str();
        let target = target.unwrap_or(database).to_owned();
        Ok(&mut self.databases.get_mut(&target).ok_or(MISSING)?.tables)
    }

    pub fn table(&mut self, database: &str, name: &str) -> Outcome<&mut Table> {
        self.tables(database)?.get_mut(name).ok_or(MISSING)
    }

    pub(super) fn answer(&mut self, operation: &str, request: &Value) -> Outcome {
        let (database, name) = (text(&request["DatabaseName"]), text(&request["Name"]));
        let table = text(&request["TableName"]);
        match operation {
            "GetDatabases" => {
                let all = self.databases.values().map(|one| one.record.clone());
                let (page, token) = self.page(all.collect(), request, 100)?;
                return Ok(json!({"DatabaseList": page, "NextToken": token}));
            }
            "GetDatabase" => {
                return Ok(json!({"Database": self.databases.get(name).ok_or(MISSING)?.record}));
            }
            "GetTables" => {
                let all = self.tables(database)?.keys();
                let all = all.map(|name| json!({"Name": name})).collect();
                let (page, token) = self.page(all, request, 100)?;
                return Ok(json!({"TableList": page, "NextToken": token}));
            }
            "GetTable" => return Ok(json!({"Table": self.table(database, name)?.record})),
            "GetUnfilteredTableMetadata" => {
                return (self.table(database, name)?.grant.clone()).ok_or("AccessDeniedException");
            }
            "GetPartitions" => return self.get_partitions(database, table, request),
            "BatchGetPartition" => return batch_get(self.table(database, table)?, request),
            "BatchCreatePartition" => return batch_create(self.table(database, table)?, request),
            "CreateDatabase" => {
                let record = &request["DatabaseInput"];
                if self.databases.contains_key(text(&record["Name"])) {
                    return Err(EXISTS);
                }
                self.add_database(record.clone());
            }
            "CreateTable" => {
                let record = &request["TableInput"];
                if self.tables(database)?.contains_key(text(&record["Name"])) {
                    return Err(EXISTS);
                }
                self.add_table(database, record.clone());
            }
            "UpdateTable" => {
                let (record, version) = (&request["TableInput"], &request["VersionId"]);
                let table = self.table(database, text(&record["Name"]))?;
                if !version.is_null() && *version != table.record["VersionId"] {
                    return Err("ConcurrentModificationException");
                }
                table.archived_versions += usize::from(request["SkipArchive"] != true);
                table.replace(record.clone());
            }
            // With all its tables.
            "DeleteDatabase" => drop(self.databases.remove(name).ok_or(MISSING)?),
            "DeleteTable" => drop(self.tables(database)?.remove(name).ok_or(MISSING)?),
            "GetPartition" => {
                let partitions = &self.table(database, table)?.partitions;
                let found = partitions.get(&request["PartitionValues"].to_string());
                return Ok(json!({"Partition": found.ok_or(MISSING)?}));
            }
            "UpdatePartition" => {
                let partitions = &mut self.table(database, table)?.partitions;
                let found = partitions.get_mut(&request["PartitionValueList"].to_string());
                *found.ok_or(MISSING)? = request["PartitionInput"].clone();
            }
            "DeletePartition" => {
                let partitions = &mut self.table(database, table)?.partitions;
                let values = request["PartitionValues"].to_string();
                partitions.remove(&values).ok_or(MISSING)?;
            }
            _ => return Err("UnknownOperationException"),
        }
        Ok(json!({}))
    }

    fn get_partitions(&mut self, database: &str, name: &str, request: &Value) -> Outcome {
        let segment = Some(&request["Segment"]).filter(|_| !self.ignores_segments);
        let number = |key| segment.and_then(|segment| count(&segment[key]));
        let (own, total) = (number("SegmentNumber"), number("TotalSegments"));
        if total > Some(10) {
            return Err(TOO_MANY);
        }
        let table = self.table(database, name)?;
        let keys = table.record["PartitionKeys"].clone();
        let all = table.partitions.values().skip(own.unwrap_or(0));
        let all = all.step_by(total.unwrap_or(1)).cloned().collect();
        let (page, token) = self.page(all, request, 1000)?;

        // After the page is cut, which can leave it empty.
        let expression = request["Expression"].as_str();
        let expression = expression.map(Expression::parse).transpose()?;
        let mut kept = Vec::new();
        for mut partition in page {
            if let Some(expression) = &expression
                && !expression.matches(&keys, &partition["Values"])?
            {
                continue;
            }
            if request["ExcludeColumnSchema"] == true {
                partition["StorageDescriptor"]["Columns"] = Value::Null;
            }
            kept.push(partition);
        }
        Ok(json!({"Partitions": kept, "NextToken": token}))
    }

    /// A token is a position, with a minus sign if an empty page comes first.
    fn page(&self, all: Vec<Value>, request: &Value, limit: usize) -> Outcome<(Vec<Value>, Value)> {
        let asked = count(&request["MaxResults"]).unwrap_or(limit);
        if asked > limit {
            return Err(TOO_MANY);
        }
        let token = request["NextToken"].as_str().unwrap_or("0");
        if let Some(position) = token.strip_prefix('-') {
            return Ok((Vec::new(), position.into()));
        }
        let start: usize = token.parse().unwrap();
        let end = start + self.short_pages.unwrap_or(asked).min(asked);
        let sign = if self.short_pages.is_some() { "-" } else { "" };
        let next = (end < all.len()).then(|| format!("{sign}{end}"));
        Ok((all.into_iter().take(end).skip(start).collect(), next.into()))
    }
}

fn batch_get(table: &Table, request: &Value) -> Outcome {
    let keys = batch(&request["PartitionsToGet"], 1000)?;
    let (done, left) = keys.split_at(keys.len().min(FETCHED_PER_CALL));
    let find = |key: &Value| table.partitions.get(&key["Values"].to_string());
    let found: Vec<_> = done.iter().filter_map(find).collect();
    Ok(json!({"Partitions": found, "UnprocessedKeys": left}))
}

fn batch_create(table: &mut Table, request: &Value) -> Outcome {
    let mut errors = Vec::new();
    for record in batch(&request["PartitionInputList"], 100)? {
        let values = &record["Values"];
        if table.partitions.contains_key(&values.to_string()) {
            errors.push(json!({"PartitionValues": values, "ErrorDetail": {"ErrorCode": EXISTS}}));
        } else {
            table.add_partition(record.clone());
        }
    }
    Ok(json!({"Errors": errors}))
}

fn batch(items: &Value, limit: usize) -> Outcome<&Vec<Value>> {
    let items = items.as_array().filter(|items| items.len() <= limit);
    items.ok_or(TOO_MANY)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn count(value: &Value) -> Option<usize> {
    value.as_u64().map(|number| number as usize)
}
