//! A schema with the same encoding as a file's, but none of its names, maps or logical types.

use serde_json::{Value, json};

use super::schema::{Member, Type};

/// `null` has no values. No table can have a union, so one that is not promoted is never wanted.
pub(super) fn is_decoded(of: &Type) -> bool {
    match of.without_null() {
        Type::Primitive("null", _) => false,
        Type::Union(_) => of.promoted().is_some(),
        _ => true,
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Writer,
    /// Leaves out the fields that are not decoded.
    Reader,
}

impl Side {
    /// Fields are named by position, and types by their path, so that the two sides match.
    pub(super) fn record<'a>(
        self,
        name: &str,
        members: impl Iterator<Item = (usize, &'a Member)>,
    ) -> Value {
        let mut fields: Vec<_> = members
            .filter(|(_, member)| self == Self::Writer || is_decoded(&member.of))
            .map(|(at, member)| {
                let plain = self.plain(&format!("{name}_{at}"), &member.of);
                json!({"name": format!("f{at}"), "type": plain})
            })
            .collect();
        // The decoder takes a record's length from its fields.
        if fields.is_empty() && self == Self::Reader {
            fields.push(json!({"name": "filler", "type": "boolean", "default": false}));
        }
        json!({"type": "record", "name": name, "fields": fields})
    }

    fn plain(self, name: &str, of: &Type) -> Value {
        let array = |items| json!({"type": "array", "items": items});
        match of {
            // The decoder fails on a string that is not UTF-8.
            Type::Primitive("string", _) => json!("bytes"),
            Type::Primitive(name, _) => json!(name),
            Type::Fixed(size, _) => json!({"type": "fixed", "name": name, "size": size}),
            Type::Enum(symbols) => json!({"type": "enum", "name": name, "symbols": symbols}),
            Type::Record(members) => self.record(name, members.iter().enumerate()),
            Type::Array(element) => array(self.plain(name, &element.of)),
            Type::Map(entry) => array(self.record(name, entry.iter().enumerate())),
            Type::Union(branches) => match branches.as_slice() {
                [Type::Primitive("null", _)] => json!(["null", "boolean"]),
                [only] => json!([self.plain(name, only), "null"]),
                _ if is_decoded(of) && of.promoted().is_none() => (branches.iter())
                    .map(|branch| self.plain(name, branch))
                    .collect(),
                // A union cannot have two arrays, which its array and its map would now be.
                _ => (branches.iter().enumerate())
                    .map(|(at, branch)| match branch {
                        Type::Primitive(name, _) => json!(name),
                        _ => {
                            let inner = self.plain(&format!("{name}_{at}_0"), branch);
                            let fields = [json!({"name": "value", "type": inner})];
                            json!({"type": "record", "name": format!("{name}_{at}"), "fields": fields})
                        }
                    })
                    .collect(),
            },
        }
    }
}
