//! What is sent to Glue of a query's filters may only widen the result.

use lakelet_core::metastore::NULL_PARTITION;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use super::double::Double;
use super::{lake_on, text_files};
use crate::lake::Lake;

const TEXTS: [&str; 14] = [
    "a",
    "A",
    "a b",
    "b",
    "2026-01-01",
    "it's",
    "x' OR s = 'a",
    "back\\",
    "a\\b",
    "100%",
    "ü",
    "\u{ff21}",
    "\u{20000}",
    NULL_PARTITION,
];
const NUMBERS: [&str; 5] = ["-3", "0", "07", "7", "10"];
const DATES: [&str; 3] = ["1999-12-31", "2026-1-5", "2026-01-10"];

/// Adds the table `t`. Each partition has one row, whose `word` is the partition's position.
async fn lake_with(double: &Double, keys: &[(&str, &str)], partitions: &[Vec<&str>]) -> Lake {
    let lake = lake_on(double).await;
    let keys = (keys.iter()).map(|(name, kind)| json!({"Name": name, "Type": kind}));
    let (keys, storage) = (Vec::from_iter(keys), text_files(&lake, "t"));
    let record = json!({"Name": "t", "PartitionKeys": keys, "StorageDescriptor": storage});
    let mut state = double.state();
    let table = state.own().add_table("db", record);
    for (position, values) in partitions.iter().enumerate() {
        lake.write(&format!("t/{position}/data"), format!("{position}\n"));
        let storage = text_files(&lake, &format!("t/{position}"));
        table.add_partition(json!({"Values": values, "StorageDescriptor": storage}));
    }
    lake
}

/// The words that a filter finds, and the expression of each listing that it took.
async fn find(lake: &Lake, double: &Double, filter: &str) -> (Vec<String>, Vec<Value>) {
    let query = format!("SELECT word FROM t WHERE {filter}");
    let mut words = lake.rows(&query).await;
    words.sort();
    let listings = double.bodies("GetPartitions").into_iter();
    // A query that finds nothing also asks whether the table has any partition.
    let listings = listings.filter(|call| call["MaxResults"] != 1);
    (
        words,
        listings.map(|call| call["Expression"].clone()).collect(),
    )
}

fn predicates() -> impl Strategy<Value = String> {
    let text = select(&TEXTS[..]).prop_map(|text| format!("'{}'", text.replace('\'', "''")));
    let number = (-4..12).prop_map(|number: i32| number.to_string());
    let date = select(&["'1999-12-31'", "'2026-01-05'", "'2026-01-07'"][..]).prop_map(String::from);
    let operands = prop_oneof![
        2 => (Just("s"), text.clone(), text),
        1 => (Just("n"), number.clone(), number),
        1 => (Just("d"), date.clone(), date),
    ];
    let signs = select(&["=", "=", "<", "<=", ">", ">=", "<>"][..]);
    let simple = (operands, signs, 0..9).prop_map(|((key, a, b), sign, shape)| match shape {
        0 => format!("{a} {sign} {key}"),
        1 => format!("{key} BETWEEN {a} AND {b}"),
        2 => format!("{key} IN ({a}, {b})"),
        3 => format!("({key} IS NULL OR {key} = {a})"),
        _ => format!("{key} {sign} {a}"),
    });
    simple.prop_recursive(3, 6, 2, |inner| {
        (
            inner.clone(),
            select(&["AND", "AND", "OR", "AND NOT"][..]),
            inner,
        )
            .prop_map(|(left, joint, right)| format!("({left} {joint} ({right}))"))
    })
}

#[tokio::test(flavor = "multi_thread")]
async fn random_filters_find_what_they_find_without_pruning() {
    let partitions: Vec<_> = (0..42)
        .map(|n| vec![TEXTS[n % 14], NUMBERS[n % 5], DATES[n % 3]])
        .collect();
    let (double, keys) = (
        Double::start(),
        [("s", "string"), ("n", "int"), ("d", "date")],
    );
    let lake = lake_with(&double, &keys, &partitions).await;
    let (predicates, mut random) = (predicates(), TestRunner::deterministic());
    let mut narrowed = 0;
    for _ in 0..100 {
        let predicate = predicates.new_tree(&mut random).unwrap().current();
        lake.rows("SET lakelet.scan.pruning = false").await;
        let (expected, sent) = find(&lake, &double, &predicate).await;
        assert!(sent.iter().all(Value::is_null), "{sent:?}");
        lake.rows("SET lakelet.scan.pruning = true").await;
        let (words, sent) = find(&lake, &double, &predicate).await;
        assert_eq!(words, expected, "{predicate} was sent as {sent:?}");
        assert!(sent.len() <= 1, "{predicate} was refused as {sent:?}");
        narrowed += sent.iter().filter(|sent| sent.is_string()).count();
    }
    assert!(narrowed > 30, "only {narrowed} filters were sent");
}

#[tokio::test]
async fn only_what_glue_reads_as_we_do_is_sent() {
    let keys = [
        ("s", "string"),
        ("n", "int"),
        ("d", "date"),
        ("f", "double"),
    ];
    let double = Double::start();
    let lake = lake_with(&double, &keys, &[]).await;
    let many = Vec::from_iter((0..1000).map(|number| number.to_string())).join(", ");
    for (filter, expected) in [
        ("s = 'ü 1'", json!("s = 'ü 1'")),
        ("n > 5", json!("n >= 5")),
        ("d < '2026-01-05'", json!("d <= '2026-01-05'")),
        (
            "n IN (1, 2, 3, -4)",
            json!("(n = 1 OR n = 2 OR n = 3 OR n = -4)"),
        ),
        ("s = 'a' AND f = 1 AND word = 'w'", json!("s = 'a'")),
        (&format!("n IN ({many}) AND s = 'a'"), json!("s = 'a'")),
        ("s = 'a' OR word = 'w'", Value::Null),
        ("n NOT IN (1, 2, 3, 4)", Value::Null),
        ("s IS NULL", Value::Null),
        ("s = 'x'' OR s = ''a'", Value::Null),
        ("s = 'back\\'", Value::Null),
        ("s >= '\u{ff21}'", Value::Null),
    ] {
        assert_eq!(find(&lake, &double, filter).await.1, [expected], "{filter}");
    }
}

#[tokio::test]
async fn a_filter_that_glue_refuses_is_applied_here() {
    let double = Double::start();
    let partitions = [vec!["a", "1"], vec!["b", NULL_PARTITION], vec!["c", "2"]];
    let lake = lake_with(&double, &[("index", "string"), ("n", "int")], &partitions).await;
    for (filter, refused) in [("`index` = 'c'", "index = 'c'"), ("n = 2", "n = 2")] {
        let (words, sent) = find(&lake, &double, filter).await;
        assert_eq!(words, ["2"]);
        assert_eq!(sent, [json!(refused), Value::Null]);
    }
}
