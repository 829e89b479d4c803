"""Java Paimon 0.9, with its Hive catalog."""

import tempfile
from pathlib import Path

from peers import installed, process


class JavaPaimon:
    def run(
        self, source: Path, *arguments: str | Path, stdin: str = "", with_s3: bool = False
    ) -> str:
        """Runs a one-file Java program, and returns its standard output.

        Paimon leaves threads behind, so the program should end with `System.exit`.
        """
        paimon = installed.peer("paimon/paimon-python-java-bridge-0.9.0.jar")
        class_path = f"{installed.spark_jars()}:{paimon}"
        with tempfile.TemporaryDirectory() as folder:
            if with_s3:
                class_path = _with_s3_plugin(class_path, Path(folder) / "classes")
            java = ["java", *process.JVM_OPTIONS, "-XX:+UseSerialGC", "-cp", class_path]
            command = [*java, f"-Djava.io.tmpdir={folder}", str(source.resolve()), *arguments]
            return process.run(command, Path(folder), stdin)


def _with_s3_plugin(class_path: str, classes: Path) -> str:
    services = classes / "META-INF/services"
    services.mkdir(parents=True)
    (services / "org.apache.paimon.fs.FileIOLoader").write_text("S3Files\n")
    sdk = installed.peer("trino/opt/trino-server/plugin/hive").glob("aws-java-sdk-*.jar")
    class_path = ":".join([class_path, *map(str, sdk), str(classes)])
    source = Path(__file__).parent / "java/paimon/S3Files.java"
    process.run(["javac", "-proc:none", "-cp", class_path, "-d", classes, source], classes)
    return class_path
