"""Finds what `cargo xtask` installed."""

import sys
import sysconfig
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
SITE_PACKAGES = Path(sysconfig.get_path("purelib"))


def peer(path: str) -> Path:
    """A file or folder of another peer. They are installed beside this Python environment."""
    return _existing(Path(sys.prefix).parent / path)


def spark_jars() -> str:
    """A class path entry for Spark's jars, which include Hadoop and the Hive Metastore."""
    return f"{_existing(SITE_PACKAGES / 'pyspark' / 'jars')}/*"


def iceberg_jar() -> Path:
    """Java Iceberg, for Spark 3.5."""
    pattern = "lib/*/site-packages/*iceberg/jars/iceberg-spark-runtime-3.5_2.12-*.jar"
    (jar,) = peer("spark3").glob(pattern)
    return jar


def _existing(path: Path) -> Path:
    if not path.exists():
        raise FileNotFoundError(f"{path} is not installed; run this through `cargo xtask`")
    return path
