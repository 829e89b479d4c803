//! The request that has a REST catalog turn one metadata file into another.
//!
//! It is worked out from the two, so that every statement edits a table in one way, whatever its catalog.

use iceberg::spec::MAIN_BRANCH;
use serde_json::{Map, Value as Json, json};

use super::updates::MetadataDocument;

/// A list of definitions, of which one is in force.
struct Versioned {
    list: &'static str,
    id: &'static str,
    chosen: &'static str,
    /// The action that adds one, and its member for that.
    add: (&'static str, &'static str),
    /// The action that chooses one, and its member for the id.
    choose: (&'static str, &'static str),
    /// The last field id that is taken: its key in the file, and in a requirement.
    counter: Option<(&'static str, &'static str)>,
}

const SCHEMAS: Versioned = Versioned {
    list: "schemas",
    id: "schema-id",
    chosen: "current-schema-id",
    add: ("add-schema", "schema"),
    choose: ("set-current-schema", "schema-id"),
    counter: Some(("last-column-id", "last-assigned-field-id")),
};
const SPECS: Versioned = Versioned {
    list: "partition-specs",
    id: "spec-id",
    chosen: "default-spec-id",
    add: ("add-spec", "spec"),
    choose: ("set-default-spec", "spec-id"),
    counter: Some(("last-partition-id", "last-assigned-partition-id")),
};
const ORDERS: Versioned = Versioned {
    list: "sort-orders",
    id: "order-id",
    chosen: "default-sort-order-id",
    add: ("add-sort-order", "sort-order"),
    choose: ("set-default-sort-order", "sort-order-id"),
    counter: None,
};

/// Stands for the one that was added last.
const LAST_ADDED: i64 = -1;

#[derive(Default)]
struct Request {
    requirements: Vec<Json>,
    updates: Vec<Json>,
}

/// Without an `old` one, it creates the table.
pub(super) fn between(old: Option<&MetadataDocument>, new: &MetadataDocument) -> Json {
    let mut request = Request::default();
    let before = old.map_or(&Json::Null, |old| &old.rest);
    let uuid = &new.rest["table-uuid"];
    if old.is_none() {
        request.requirements.push(json!({"type": "assert-create"}));
        request
            .updates
            .push(json!({"action": "assign-uuid", "uuid": uuid}));
    } else {
        request.require("table-uuid", "uuid", &before["table-uuid"]);
    }
    request.redefine(before, &new.rest);
    for snapshot in &new.snapshots.added {
        request
            .updates
            .push(json!({"action": "add-snapshot", "snapshot": snapshot}));
    }
    request.move_references(old, new);
    if !new.snapshots.removed.is_empty() {
        request
            .updates
            .push(json!({"action": "remove-snapshots", "snapshot-ids": new.snapshots.removed}));
    }
    json!({"requirements": request.requirements, "updates": request.updates})
}

/// Whether a table has the definition, the tags and the branches that it was meant to get.
pub(super) fn has_effects(now: &MetadataDocument, wanted: &MetadataDocument) -> bool {
    let mut missing = Request::default();
    missing.redefine(&now.rest, &wanted.rest);
    missing.move_references(Some(now), wanted);
    let fields = |table: &MetadataDocument| {
        let spec = table.find(SPECS.list, SPECS.id, &table.rest[SPECS.chosen]);
        spec.map(|spec| spec["fields"].clone())
    };
    missing.updates.is_empty() && fields(now) == fields(wanted)
}

impl Request {
    fn require(&mut self, what: &str, member: &str, value: &Json) {
        if !value.is_null() {
            self.requirements
                .push(json!({"type": format!("assert-{what}"), member: value}));
        }
    }

    fn redefine(&mut self, old: &Json, new: &Json) {
        for (action, key) in [
            ("upgrade-format-version", "format-version"),
            ("set-location", "location"),
        ] {
            if old[key] != new[key] {
                self.updates.push(json!({"action": action, key: new[key]}));
            }
        }
        for versioned in [SCHEMAS, SPECS, ORDERS] {
            self.change(&versioned, old, new);
        }
        let (before, after) = (&old["properties"], &new["properties"]);
        let changed = members(after).filter(|(key, value)| before[key] != **value);
        let changed = Map::from_iter(changed.map(|(key, value)| (key.clone(), value.clone())));
        if !changed.is_empty() {
            self.updates
                .push(json!({"action": "set-properties", "updates": changed}));
        }
        let removed = Vec::from_iter(
            members(before)
                .map(|(key, _)| key)
                .filter(|key| after[key].is_null()),
        );
        if !removed.is_empty() {
            self.updates
                .push(json!({"action": "remove-properties", "removals": removed}));
        }
    }

    fn change(&mut self, of: &Versioned, old: &Json, new: &Json) {
        self.require(of.chosen, of.chosen, &old[of.chosen]);
        let items = |file: &Json| file[of.list].as_array().cloned().unwrap_or_default();
        let known = items(old);
        let mut last_added = Json::Null;
        for item in items(new) {
            if known.iter().any(|earlier| earlier[of.id] == item[of.id]) {
                continue;
            }
            last_added = item[of.id].clone();
            let mut update = json!({"action": of.add.0, of.add.1: item});
            if let Some((key, requirement)) = of.counter {
                self.require(requirement, requirement, &old[key]);
                // Older servers need it.
                if of.list == SCHEMAS.list {
                    update[key] = new[key].clone();
                }
            }
            self.updates.push(update);
        }
        let chosen = &new[of.chosen];
        if old[of.chosen] != *chosen && !chosen.is_null() {
            let id = if *chosen == last_added {
                &LAST_ADDED.into()
            } else {
                chosen
            };
            self.updates
                .push(json!({"action": of.choose.0, of.choose.1: id}));
        }
    }

    fn move_references(&mut self, old: Option<&MetadataDocument>, new: &MetadataDocument) {
        let target = |table: &MetadataDocument, name: &str| match name {
            MAIN_BRANCH => table.current_snapshot_id.filter(|id| *id != -1),
            _ => table.refs.get(name)?["snapshot-id"].as_i64(),
        };
        let dropped = old
            .iter()
            .flat_map(|old| old.refs.keys())
            .filter(|name| !new.refs.contains_key(*name));
        for name in new.refs.keys().chain(dropped) {
            let before = old.and_then(|old| target(old, name));
            let moves = before != target(new, name);
            // An expiry rests on where all of them are.
            if old.is_some() && (moves || !new.snapshots.removed.is_empty()) {
                self.requirements.push(
                    json!({"type": "assert-ref-snapshot-id", "ref": name, "snapshot-id": before}),
                );
            }
            if moves {
                let reference = new.refs.get(name).filter(|reference| reference.is_object());
                let mut update = reference.cloned().unwrap_or_default();
                update["action"] = reference
                    .map_or("remove-snapshot-ref", |_| "set-snapshot-ref")
                    .into();
                update["ref-name"] = name.as_str().into();
                self.updates.push(update);
            }
        }
    }
}

fn members(object: &Json) -> impl Iterator<Item = (&String, &Json)> {
    object.as_object().into_iter().flatten()
}
