//! Paths such as `$.a[0]['b c']`.

use super::{Json, Shape};

#[derive(Clone, Debug, PartialEq)]
pub(in crate::foreign) enum Step {
    /// In Trino, digits are also an index, and an index is also a key.
    Key(String),
    Index(usize),
    Every,
}

/// `None` if it is in no form that the engines read alike.
pub(in crate::foreign) fn steps_of(path: &str, is_trino: bool) -> Option<Vec<Step>> {
    let mut rest = path.strip_prefix('$')?;
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let (step, after) = if let Some(after) = rest.strip_prefix('.') {
            let (key, after) = after.split_at(after.find(['.', '[']).unwrap_or(after.len()));
            let is_plain = |sign: char| {
                sign.is_alphanumeric()
                    || "_:".contains(sign)
                    || (!is_trino && "-@$#".contains(sign))
            };
            (
                Some(Step::Key(key.into()))
                    .filter(|_| !key.is_empty() && key.chars().all(is_plain))?,
                after,
            )
        } else if let Some(after) = rest.strip_prefix(if is_trino { "[\"" } else { "['" }) {
            let (key, after) = after.split_once(if is_trino { "\"]" } else { "']" })?;
            (
                Some(Step::Key(key.into())).filter(|_| !key.contains(['\\', '?', '*']))?,
                after,
            )
        } else {
            match rest.strip_prefix('[')?.split_once(']')? {
                ("*", after) if !is_trino && !steps.contains(&Step::Every) => (Step::Every, after),
                (digits, after) => (Step::Index(digits.parse().ok()?), after),
            }
        };
        steps.push(step);
        rest = after;
    }
    Some(steps)
}

impl<'a> Json<'a> {
    pub(in crate::foreign) fn find(self, steps: &[Step], is_trino: bool) -> Vec<Json<'a>> {
        steps.iter().fold(vec![self], |found, step| {
            let parts = found.into_iter().flat_map(|whole| {
                let member = |members: Vec<(String, Json<'a>)>, wanted: &str| {
                    let named = members
                        .into_iter()
                        .filter(|(key, value)| key == wanted && (is_trino || !value.is_null()));
                    named.take(1).map(|(_, value)| value).collect()
                };
                match (whole.shape(), step) {
                    (Shape::Object(members), Step::Key(key)) => member(members, key),
                    (Shape::Object(members), Step::Index(index)) if is_trino => {
                        member(members, &index.to_string())
                    }
                    (Shape::Array(all), Step::Index(index)) => {
                        Vec::from_iter(all.get(*index).copied())
                    }
                    (Shape::Array(all), Step::Key(key))
                        if is_trino && let Ok(index) = key.parse::<usize>() =>
                    {
                        Vec::from_iter(all.get(index).copied())
                    }
                    (Shape::Array(all), Step::Every) => all,
                    _ => Vec::new(),
                }
            });
            parts.collect()
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_spelled_path_finds_its_value(keys in prop::collection::vec("[a-z]{1,3}|[0-2]", 0..5), is_trino: bool) {
            let (mut path, mut text) = (String::new(), "7".to_owned());
            for key in keys.iter().rev() {
                (path, text) = match key.parse::<usize>() {
                    Ok(index) => (format!("[{index}]{path}"), format!("[{}{text}]", "0, ".repeat(index))),
                    Err(_) => (format!(".{key}{path}"), format!(r#"{{"_": [], "{key}": {text}}}"#)),
                };
            }
            let steps = steps_of(&format!("${path}"), is_trino).unwrap();
            let found = Json::whole(&text).unwrap().find(&steps, is_trino);
            prop_assert_eq!(Vec::from_iter(found.iter().map(|json| json.0)), ["7"]);
        }

        #[test]
        fn no_path_panics(path in r#"\$[.\[\]'"*a0é]{0,8}"#, is_trino: bool) {
            prop_assert!(steps_of(&path, is_trino).is_none_or(|steps| steps.len() < path.len()));
        }
    }
}
