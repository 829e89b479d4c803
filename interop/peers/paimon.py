"""Java Paimon 0.9, with its Hive catalog."""

import tempfile
from pathlib import Path

from peers import installed, process


class JavaPaimon:
    def run(self, source: Path, *arguments: str | Path, stdin: str = "") -> str:
        """Runs a one-file Java program, and returns its standard output.

        Paimon leaves threads behind, so the program should end with `System.exit`.
        """
        paimon = installed.peer("paimon/paimon-python-java-bridge-0.9.0.jar")
        java = ["java", *process.JVM_OPTIONS, "-XX:+UseSerialGC"]
        java += ["-cp", f"{installed.spark_jars()}:{paimon}"]
        with tempfile.TemporaryDirectory() as folder:
            command = [*java, f"-Djava.io.tmpdir={folder}", str(source.resolve()), *arguments]
            return process.run(command, Path(folder), stdin)
