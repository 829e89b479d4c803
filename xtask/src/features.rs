//! Checks that each Cargo feature of `lakelet` stands alone.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use crate::command::Run;
use crate::workspace::{self, cargo};

/// The crates, by the start of their names, that only some features may bring.
const RESERVED: [(&str, &[&str]); 17] = [
    ("hive_metastore", &["hms"]),
    ("volo", &["hms"]),
    ("aws-sdk-glue", &["glue"]),
    ("rusqlite", &["local"]),
    ("iceberg", &["iceberg"]),
    ("deltalake", &["delta"]),
    ("paimon", &["paimon"]),
    // The Paimon library reads ORC with it.
    ("orc-rust", &["orc", "paimon"]),
    ("arrow-avro", &["avro"]),
    ("hdfs-native", &["hdfs"]),
    ("tonic", &["server"]),
    ("datafusion-distributed", &["server"]),
    ("clap", &["cli", "server"]),
    ("rustyline", &["cli", "server"]),
    ("mimalloc", &["cli", "server"]),
    ("wasm", &[]),
    ("cranelift", &[]),
];

pub fn check(is_apart: bool) -> Result<()> {
    let features = workspace::features()?;
    for feature in std::iter::once("").chain(features.iter().map(String::as_str)) {
        eprintln!("Checking the features [{feature}]");
        for name in crates_of(feature)? {
            ensure!(
                may_bring(feature, &name),
                "the features [{feature}] bring the crate {name}"
            );
        }
        let mut check = cargo("check");
        check.args(["--quiet", "--no-default-features", "--example=query"]);
        // Other crates' features as in the whole workspace, or each round would check DataFusion anew.
        check.arg(if is_apart {
            "--package=lakelet"
        } else {
            "--workspace"
        });
        check.args((!feature.is_empty()).then(|| format!("--features=lakelet/{feature}")));
        check.run()?;
    }
    Ok(())
}

fn may_bring(feature: &str, name: &str) -> bool {
    let plugin = ["lakelet-format-", "lakelet-metastore-"]
        .iter()
        .find_map(|it| name.strip_prefix(it));
    let mut reservations = RESERVED.iter().filter(|(start, _)| name.starts_with(start));
    plugin.is_none_or(|plugin| plugin == feature)
        && reservations.all(|(_, owners)| owners.contains(&feature))
}

/// The names of the crates that are linked with just this feature.
pub fn crates_of(feature: &str) -> Result<BTreeSet<String>> {
    let tree = cargo("tree")
        .args(["--package=lakelet", "--edges=normal", "--prefix=none"])
        .args(["--no-default-features", "--features", feature])
        .read()?;
    let names = tree.lines().filter_map(|line| line.split(' ').next());
    Ok(names.map(str::to_owned).collect())
}
