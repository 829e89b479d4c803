//! Makes the archive that users download, and says what its size is made of.

use std::env::consts::{ARCH, OS};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::command::{Run, command};
use crate::{features, workspace};

/// What comes with the C library on Linux.
const SYSTEM_LIBRARIES: [&str; 7] = [
    "libc.",
    "libm.",
    "libdl.",
    "libpthread.",
    "librt.",
    "libgcc_s.",
    "ld-linux",
];

/// What plugins are measured on top of. Without a feature of the engine, each would be built again.
const BASE: [&str; 4] = ["cli", "orc", "avro", "hdfs"];

pub fn make(shows_sizes: bool) -> Result<()> {
    let folder = workspace::root().join("target/dist");
    let name = format!("lakelet-{}-{ARCH}-{OS}", env!("CARGO_PKG_VERSION"));
    let contents = folder.join(&name);
    if contents.exists() {
        fs::remove_dir_all(&contents)?;
    }
    fs::create_dir_all(contents.join("completions"))?;

    let binary = stripped(&["--release"], contents.join("lakelet"))?;
    if OS == "linux" {
        require_only_libc(&binary)?;
    }
    for (shell, file) in [
        ("bash", "lakelet.bash"),
        ("zsh", "_lakelet"),
        ("fish", "lakelet.fish"),
    ] {
        let script = command(&binary).args(["completions", shell]).read()?;
        fs::write(contents.join("completions").join(file), script)?;
    }
    let mut copy = command("cp");
    copy.current_dir(workspace::root())
        .args(["-R", "LICENSE", "README.md", "docs"]);
    copy.arg(&contents).run()?;

    let archive = folder.join(format!("{name}.tar.gz"));
    command("tar")
        .current_dir(&folder)
        .arg("-czf")
        .arg(&archive)
        .arg(&name)
        .run()?;
    println!("{}", archive.canonicalize()?.display());
    println!(
        "The archive has {:.1} MiB, and the binary {:.1}.",
        mebibytes(&archive)?,
        mebibytes(&binary)?
    );
    if shows_sizes {
        print_sizes(&folder.join("measured"))?;
    }
    Ok(())
}

fn stripped(flags: &[&str], target: PathBuf) -> Result<PathBuf> {
    let built = workspace::build(flags)?.executable("lakelet")?;
    command("strip").arg("-o").arg(&target).arg(built).run()?;
    Ok(target)
}

fn require_only_libc(binary: &Path) -> Result<()> {
    let headers = command("readelf").arg("--dynamic").arg(binary).read()?;
    for line in headers.lines().filter(|line| line.contains("(NEEDED)")) {
        let (_, library) = line.split_once('[').context("cannot understand readelf")?;
        let is_system = SYSTEM_LIBRARIES.iter().any(|it| library.starts_with(it));
        ensure!(
            is_system,
            "the binary needs {}",
            library.trim_end_matches(']')
        );
    }
    Ok(())
}

fn print_sizes(scratch: &Path) -> Result<()> {
    let measure = |features: &[&str]| -> Result<_> {
        let qualified = Vec::from_iter(features.iter().map(|it| format!("lakelet/{it}")));
        let qualified = format!("--features={}", qualified.join(","));
        // With the whole workspace selected, the other crates are not built again.
        let flags = [
            "--release",
            "--workspace",
            "--bin=lakelet",
            "--no-default-features",
            &qualified,
        ];
        let size = mebibytes(&stripped(&flags, scratch.to_owned())?)?;
        Ok((size, features::crates_of(&features.join(","))?.len()))
    };
    let base = measure(&BASE)?;
    println!("\n| Feature | MiB | Crates |\n|---|--:|--:|");
    println!("| `{}` | {:.1} | {} |", BASE.join("`, `"), base.0, base.1);
    for feature in workspace::features()?.iter().filter(|it| *it != "cli") {
        let others = Vec::from_iter(BASE.into_iter().filter(|it| it != feature));
        let (with, without) = match others.len() < BASE.len() {
            true => (base, measure(&others)?),
            false => (measure(&[&others[..], &[feature.as_str()]].concat())?, base),
        };
        let (size, crates) = (with.0 - without.0, with.1 - without.1);
        println!("| `{feature}` | +{size:.1} | +{crates} |");
    }
    Ok(fs::remove_file(scratch)?)
}

fn mebibytes(file: &Path) -> Result<f64> {
    Ok(fs::metadata(file)?.len() as f64 / f64::from(1 << 20))
}
