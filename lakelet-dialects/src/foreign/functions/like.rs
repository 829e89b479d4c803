//! LIKE.

use super::prelude::*;
use crate::foreign::kernel::map_text;

pub(super) const FUNCTIONS: &[Function] = &[
    built(ALL, "LIKE", "text text text?", like),
    built(SPARK, "like, ilike", "text text text?", like),
];

/// In DataFusion a backslash always escapes, and nothing else does.
fn like(call: &Call<'_>) -> Result<Value> {
    let dialect = call.rules.dialect;
    let escape = match call.args.get(2) {
        Some(escape) => match escape.as_text().and_then(|text| text.parse().ok()) {
            None => return Err(untranslatable("an ESCAPE that is not one character")),
            chosen => chosen,
        },
        None => (dialect != Dialect::Trino).then_some('\\'),
    };
    let name = call.rules.name(&format!("pattern_{escape:?}"));
    let pattern = map_text(name, &call.args[1], move |pattern| {
        let mut ours = String::new();
        let mut rest = pattern.chars().peekable();
        while let Some(character) = rest.next() {
            let is_escape = Some(character) == escape;
            let is_special = |next: &char| {
                "%_".contains(*next) || (Some(*next) == escape && dialect != Dialect::Hive)
            };
            match rest.next_if(|next| is_escape && is_special(next)) {
                Some(special @ ('%' | '_' | '\\')) => ours.extend(['\\', special]),
                Some(plain) => ours.push(plain),
                None if is_escape && dialect != Dialect::Hive => {
                    return Err(Error::invalid(format!(
                        "the pattern '{pattern}' has a stray escape"
                    )));
                }
                None if character == '\\' => ours.push_str("\\\\"),
                None => ours.push(character),
            }
        }
        Ok(Some(ours))
    });
    let text = call.arg(0).expr;
    Ok(Value::boolean(if call.name == "ilike" {
        text.ilike(pattern.expr)
    } else {
        text.like(pattern.expr)
    }))
}
