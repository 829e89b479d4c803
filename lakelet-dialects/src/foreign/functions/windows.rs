//! Window functions.

use super::prelude::*;
use crate::foreign::operators::unify;
use crate::planner::Clauses;

pub(super) const FUNCTIONS: &[Function] = &[
    window(ALL, "row_number, rank, dense_rank", "", |c, clauses| {
        Ok(c.as_count(c.own().window(c.name, &[], clauses)?))
    }),
    window(ALL, "percent_rank, cume_dist", "", same),
    // Spark takes the keys of the order once more.
    window(SPARK, "rank, dense_rank", "any any*", |c, clauses| {
        Ok(c.as_count(c.own().window(c.name, &[], clauses)?))
    }),
    window(SPARK, "percent_rank", "any any*", |c, clauses| {
        c.own().window(c.name, &[], clauses)
    }),
    window(ALL, "ntile", "integer", |c, clauses| {
        c.constant(0)
            .and_then(|_| Ok(c.as_count(same(c, clauses)?)))
    }),
    window(
        &[Dialect::Hive, Dialect::Trino],
        "first_value, last_value",
        "any",
        same,
    ),
    window(SPARK_TRINO, "nth_value", "any integer", |c, clauses| {
        if c.constant(1)?.integer() > Some(0) {
            same(c, clauses)
        } else {
            Err(c.refusal())
        }
    }),
    window(ALL, "lag, lead", "any integer? any?", |c, clauses| {
        let mut args = vec![c.arg(0), c.arg_or(1, 1_i64)];
        if c.args.len() > 1 && c.constant(1)?.integer() < Some(0) {
            return Err(c.refusal());
        }
        if let Some(default) = c.args.get(2) {
            let both = unify(c.rules, c.name, &[c.arg(0), default.clone()])?;
            let is_cut = !c.is(Dialect::Trino) && Kind::of(&both[0].data_type) != c.args[0].kind();
            args[0] = Some(both[0].clone())
                .filter(|_| !is_cut)
                .ok_or_else(|| c.refusal())?;
            args.push(both[1].clone());
        }
        c.own().window(c.name, &args, clauses)
    }),
];

fn same(call: &Call<'_>, clauses: &Clauses) -> Result<Value> {
    call.own().window(call.name, &call.args, clauses)
}
