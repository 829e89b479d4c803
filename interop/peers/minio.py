"""MinIO, which speaks S3 and checks signatures and policies. It has one bucket, `lake`."""

import json
import os
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import boto3

from peers import installed, process

# Not the keys in the environment, so that Lakelet gets in only with a secret.
KEY_ID, SECRET = "miniokey", "miniosecret"


@dataclass(frozen=True)
class Minio:
    port: int

    @property
    def endpoint(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def client(self, service: str = "s3") -> Any:
        keys = {"aws_access_key_id": KEY_ID, "aws_secret_access_key": SECRET}
        return boto3.client(service, os.environ["AWS_REGION"], endpoint_url=self.endpoint, **keys)

    def put(self, bucket: str, files: Mapping[str, bytes]) -> None:
        client = self.client()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda k: client.put_object(Bucket=bucket, Key=k, Body=files[k]), files))

    def keys(self, prefix: str) -> list[str]:
        pages = (
            self.client().get_paginator("list_objects_v2").paginate(Bucket="lake", Prefix=prefix)
        )
        return [item["Key"] for page in pages for item in page.get("Contents", [])]

    def options(self, peer: str) -> dict[str, str]:
        """What lets `pyiceberg`, `delta-rs` or `paimon` (for Java) in."""
        names = {
            "pyiceberg": ["s3.endpoint", "s3.region", "s3.access-key-id", "s3.secret-access-key"],
            "delta-rs": ["endpoint_url", "region", "access_key_id", "secret_access_key"],
            "paimon": ["s3.endpoint", "s3.region", "s3.access-key", "s3.secret-key"],
        }
        options = dict(zip(names[peer], [self.endpoint, "us-east-1", KEY_ID, SECRET], strict=True))
        return options | ({"allow_http": "true"} if peer == "delta-rs" else {})

    def limited_keys(self, bucket: str, *actions: str, folder: str = "") -> dict[str, str]:
        """Temporary keys for only these actions on a bucket or folder, as a secret's options."""
        resources = [f"arn:aws:s3:::{bucket}", f"arn:aws:s3:::{bucket}/{folder}*"]
        statement = {"Effect": "Allow", "Action": actions, "Resource": resources}
        keys = self.client("sts").assume_role(
            RoleArn="arn:aws:iam::000000000000:role/ignored",
            RoleSessionName="test",
            Policy=json.dumps({"Version": "2012-10-17", "Statement": [statement]}),
        )["Credentials"]
        return {
            "key_id": keys["AccessKeyId"],
            "secret": keys["SecretAccessKey"],
            "session_token": keys["SessionToken"],
        }

    def create_secret(self, name: str = "minio", **options: str) -> str:
        """The statement that lets Lakelet in. The options replace or add to the usual ones."""
        usual = {"type": "s3", "key_id": KEY_ID, "secret": SECRET, "endpoint": self.endpoint}
        listed = ", ".join(f"{key} '{value}'" for key, value in (usual | options).items())
        return f"CREATE SECRET {name} ({listed})"


@contextmanager
def start_minio(folder: Path, *, checks_region: bool = False) -> Iterator[Minio]:
    """Unless `checks_region`, it takes requests that are signed for any region."""
    minio = Minio(process.free_port())
    command = [str(installed.peer("minio/bin/minio")), "server", "--quiet"]
    command += ["--certs-dir", "certificates", "--address", f"127.0.0.1:{minio.port}", "data"]
    variables = {
        "MINIO_ROOT_USER": KEY_ID,
        "MINIO_ROOT_PASSWORD": SECRET,
        "MINIO_SITE_REGION": os.environ["AWS_REGION"] if checks_region else "",
        "MINIO_BROWSER": "off",
        # It would otherwise call its makers, and refuse a folder on the root disk.
        "MINIO_UPDATE": "off",
        "MINIO_CALLHOME_ENABLE": "off",
        "MINIO_CI_CD": "on",
    }

    def is_ready() -> bool:
        return process.http_status(minio.port, "/minio/health/cluster") == 200

    with process.serve("MinIO", command, folder, is_ready, variables):
        minio.client().create_bucket(Bucket="lake")
        yield minio
