//! Measures what each Cargo feature adds to the stripped binary.

use std::fs;

use anyhow::Result;

use crate::dist::{mebibytes, stripped};
use crate::{features, workspace};

/// What plugins are measured on top of. Without a feature of the engine, each would be built again;
/// without a format, the linker would drop the readers of files.
const BASE: [&str; 5] = ["cli", "hive", "orc", "avro", "hdfs"];

#[derive(Clone, Copy)]
struct Size {
    mebibytes: f64,
    crates: usize,
}

pub fn print(profile: &str) -> Result<()> {
    let base = measure(&BASE, profile)?;
    println!("| Feature | MiB | Crates |\n|---|--:|--:|");
    let names = BASE.join("`, `");
    println!("| `{names}` | {:.1} | {} |", base.mebibytes, base.crates);

    for feature in workspace::features()?.iter().filter(|it| *it != "cli") {
        let mut others = Vec::from_iter(BASE.into_iter().filter(|it| it != feature));
        let (with, without) = if others.len() < BASE.len() {
            (base, measure(&others, profile)?)
        } else {
            others.push(feature);
            (measure(&others, profile)?, base)
        };
        let mebibytes = with.mebibytes - without.mebibytes;
        let crates = with.crates - without.crates;
        println!("| `{feature}` | {mebibytes:+.1} | +{crates} |");
    }
    Ok(())
}

fn measure(features: &[&str], profile: &str) -> Result<Size> {
    let qualified = Vec::from_iter(features.iter().map(|it| format!("lakelet/{it}")));
    // With the whole workspace selected, the other crates are not built again.
    let flags = [
        "--workspace",
        "--bin=lakelet",
        "--no-default-features",
        &format!("--features={}", qualified.join(",")),
        &format!("--profile={profile}"),
    ];
    let folder = workspace::root().join("target");
    fs::create_dir_all(&folder)?;
    let binary = stripped(&flags, folder.join("measured"))?;
    let size = Size {
        mebibytes: mebibytes(&binary)?,
        crates: features::crates_of(&features.join(","))?.len(),
    };
    fs::remove_file(binary)?;
    Ok(size)
}
