//! Installs the programs that Lakelet is tested and measured beside, in the user's cache.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::command::{Run, command};
use crate::workspace;

/// The last Trino that runs on Java 17.
const TRINO: &str = "trino-server=434";

const MINIO: &str = "minio-server=2025.01.20.14.49.07";

const SEAWEED: &str = "seaweedfs=4.18";

/// The second gives a program a wrong clock.
const KERBEROS: &str = "krb5=1.22.2 libfaketime=0.9.8";

/// Later releases need Node.js 22.
const AZURITE: &str = "azurite@3.35.0";

/// This old release of Apache's Python package carries the jar of Java Paimon 0.9.
const PYPAIMON_WITH_JAR: &str = "0.2.0";

/// One folder of installed programs.
#[derive(Clone, Copy)]
pub enum Peer {
    /// The main Python environment: Spark, the Hive Metastore, DuckDB, the test tools and more.
    Python,
    /// A Python environment for Sail, whose client cannot be installed beside Spark.
    Sail,
    /// A Python environment for Spark 3.5, the last that Java Iceberg is packaged for.
    Spark3,
    /// A Python environment for DuckDB 2, which only the benchmarks use.
    Duckdb2,
    /// A Python environment for chDB, likewise.
    Chdb,
    /// The Trino server, whose jars also hold HDFS.
    Trino,
    /// Java Paimon. It is fetched with the pip of [`Peer::Python`].
    Paimon,
    /// The MinIO server, for S3.
    Minio,
    /// Microsoft's emulator of Azure Storage.
    Azurite,
    /// SeaweedFS, for its Iceberg REST catalog.
    Seaweed,
    /// MIT's KDC and its tools.
    Kerberos,
}

impl Peer {
    /// Every peer of the tests, in an order in which they can be installed.
    pub const ALL: &[Peer] = &[
        Peer::Python,
        Peer::Sail,
        Peer::Spark3,
        Peer::Trino,
        Peer::Paimon,
        Peer::Minio,
        Peer::Azurite,
        Peer::Seaweed,
        Peer::Kerberos,
    ];

    fn name(self) -> &'static str {
        match self {
            Peer::Python => "python",
            Peer::Sail => "sail",
            Peer::Spark3 => "spark3",
            Peer::Duckdb2 => "duckdb2",
            Peer::Chdb => "chdb",
            Peer::Trino => "trino",
            Peer::Paimon => "paimon",
            Peer::Minio => "minio",
            Peer::Azurite => "azurite",
            Peer::Seaweed => "seaweed",
            Peer::Kerberos => "kerberos",
        }
    }

    fn requirements(self) -> PathBuf {
        workspace::root().join(format!("interop/requirements/{}.txt", self.name()))
    }

    /// Text that changes whenever the peer must be installed again.
    fn pinned_versions(self) -> Result<String> {
        Ok(match self {
            Peer::Python | Peer::Sail | Peer::Spark3 | Peer::Duckdb2 | Peer::Chdb => {
                fs::read_to_string(self.requirements())?
            }
            Peer::Trino => TRINO.to_owned(),
            Peer::Paimon => PYPAIMON_WITH_JAR.to_owned(),
            Peer::Minio => MINIO.to_owned(),
            Peer::Azurite => AZURITE.to_owned(),
            Peer::Seaweed => SEAWEED.to_owned(),
            Peer::Kerberos => KERBEROS.to_owned(),
        })
    }
}

/// The folder that holds the installed peers.
pub struct Peers {
    folder: PathBuf,
}

impl Peers {
    /// Installs those of `needed` that are missing, or are not at the pinned versions.
    pub fn install(needed: &[Peer]) -> Result<Peers> {
        let folder = workspace::cache()?.join("peers");
        fs::create_dir_all(&folder)?;
        let lock = File::create(folder.join("lock"))?;
        lock.lock()?;

        let peers = Peers { folder };
        for &peer in needed {
            peers
                .install_one(peer)
                .with_context(|| format!("cannot install {}", peers.home(peer).display()))?;
        }
        Ok(peers)
    }

    /// A command that runs a Python module in the main environment, from `interop/`.
    pub fn python(&self, module: &str) -> Command {
        let mut python = command(self.home(Peer::Python).join("bin/python"));
        python.current_dir(workspace::root().join("interop"));
        python.args(["-m", module]);
        python
    }

    fn home(&self, peer: Peer) -> PathBuf {
        self.folder.join(peer.name())
    }

    fn install_one(&self, peer: Peer) -> Result<()> {
        let home = self.home(peer);
        let versions = peer.pinned_versions()?;
        let stamp = home.join("installed-versions");
        if fs::read_to_string(&stamp).is_ok_and(|installed| installed == versions) {
            return Ok(());
        }

        eprintln!("Installing {}", home.display());
        if stamp.exists() {
            // An update in place, since another run may be using the folder.
            fs::remove_file(&stamp)?;
        } else if home.exists() {
            // What an interrupted install left.
            fs::remove_dir_all(&home)?;
        }
        match peer {
            Peer::Python | Peer::Sail | Peer::Spark3 | Peer::Duckdb2 | Peer::Chdb => {
                install_environment(&home, &peer.requirements())?
            }
            // Without its dependencies Trino runs on the system's Java, as the other peers do.
            Peer::Trino | Peer::Minio | Peer::Seaweed => {
                install_from_conda(&home, &format!("--no-deps {versions}"))?
            }
            Peer::Kerberos => install_from_conda(&home, KERBEROS)?,
            Peer::Paimon => self.install_paimon(&home)?,
            Peer::Azurite => install_from_npm(&home, AZURITE)?,
        }
        Ok(fs::write(stamp, versions)?)
    }

    fn install_paimon(&self, home: &Path) -> Result<()> {
        let download = tempfile::tempdir()?;
        self.python("pip")
            .args(["download", "--quiet", "--disable-pip-version-check"])
            .args(["--no-deps", "--dest"])
            .arg(download.path())
            .arg(format!("pypaimon=={PYPAIMON_WITH_JAR}"))
            .run()?;

        let package = format!("pypaimon-{PYPAIMON_WITH_JAR}");
        fs::create_dir_all(home)?;
        command("tar")
            .current_dir(home)
            .arg("-xzf")
            .arg(download.path().join(format!("{package}.tar.gz")))
            .args(["--strip-components=3", &format!("{package}/deps/jars")])
            .run()
    }
}

fn install_environment(home: &Path, requirements: &Path) -> Result<()> {
    command("python3").args(["-m", "venv"]).arg(home).run()?;
    command(home.join("bin/python"))
        .args(["-m", "pip", "install", "--quiet", "--no-compile"])
        .args(["--disable-pip-version-check", "--requirement"])
        .arg(requirements)
        .run()
}

fn install_from_npm(home: &Path, package: &str) -> Result<()> {
    command("npm")
        .args(["install", "--loglevel=error", "--no-audit", "--no-fund"])
        .args(["--ignore-scripts", package, "--prefix"])
        .arg(home)
        .run()
}

fn install_from_conda(home: &Path, arguments: &str) -> Result<()> {
    command("micromamba")
        .args(["create", "--quiet", "--yes", "--channel", "conda-forge"])
        .args(arguments.split(' '))
        .arg("--prefix")
        .arg(home)
        .run()
}
