//! Makes the archive and the wheel that users download.

use std::env::consts::{ARCH, OS};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::command::{Run, command};
use crate::peers::{Peer, Peers};
use crate::workspace;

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

pub fn make() -> Result<()> {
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
    let wheel = wheel()?;
    println!("{}", wheel.canonicalize()?.display());
    println!("The wheel has {:.1} MiB.", mebibytes(&wheel)?);
    Ok(())
}

/// Builds Python's package from a release build.
pub fn wheel() -> Result<PathBuf> {
    let folder = workspace::root().join("target/dist");
    fs::create_dir_all(&folder)?;
    // Its name has the oldest C library that it runs on, which only maturin knows.
    let fresh = tempfile::tempdir_in(&folder)?;
    Peers::install(&[Peer::Python])?
        .python("maturin")
        .current_dir(workspace::root())
        .args(["build", "--release", "--auditwheel=check", "--out"])
        .arg(fresh.path())
        .run()?;
    let built = fs::read_dir(&fresh)?
        .next()
        .context("maturin made no wheel")??;
    let wheel = folder.join(built.file_name());
    fs::rename(built.path(), &wheel)?;
    Ok(wheel)
}

/// Builds the program with these flags of Cargo, and writes it to `target` without its symbols.
pub fn stripped(flags: &[&str], target: PathBuf) -> Result<PathBuf> {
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

pub fn mebibytes(file: &Path) -> Result<f64> {
    Ok(fs::metadata(file)?.len() as f64 / f64::from(1 << 20))
}
