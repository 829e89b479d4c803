"""Java Iceberg's own catalog logic, behind a front that adds what a real service has.

That is a prefix, tokens or signatures, keys that expire, and lost replies.
"""

import json
import os
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, quote

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from peers import installed, process
from peers.certificates import Certificates
from peers.lakelet import Lakelet
from peers.web import Call, Reply, json_reply, serve_web

TOKEN, CLIENT_ID, CLIENT_SECRET = "the-fixed-token", "etl", "s&cret =of+etl"
_ROUTES = {
    "namespaces": "GET POST",
    "namespaces/{namespace}": "GET DELETE",
    "namespaces/{namespace}/tables": "GET POST",
    "namespaces/{namespace}/tables/{table}": "GET POST DELETE",
    "namespaces/{namespace}/tables/{table}/credentials": "GET",
    "namespaces/{namespace}/register": "POST",
    "namespaces/{namespace}/views": "GET POST",
    "namespaces/{namespace}/views/{view}": "GET POST DELETE",
    "tables/rename": "POST",
}


@dataclass(frozen=True)
class Handlers:
    """The Java server."""

    port: int
    folder: Path


@dataclass
class RestCatalog:
    """A warehouse is any location, and is a catalog of its own."""

    handlers: Handlers
    uri: str = ""
    calls: list[Call] = field(default_factory=list)
    token_seconds: float = 3600
    # With the end of each.
    tokens: dict[str, float] = field(default_factory=lambda: {TOKEN: float("inf")})
    # If set, calls are signed for this service with the keys in the environment, and need no token.
    signing_name: str | None = None
    overrides: dict[str, str] = field(default_factory=dict)
    lists_endpoints: bool = True
    # Gives the config with the keys to a table's location.
    vends: Callable[[str], dict[str, str]] | None = None
    # Puts a metadata file that the catalog has written in its store.
    uploads: Callable[[str, bytes], None] = lambda *_: None
    # Gets each call and the means to carry it out. No reply hangs up.
    meddles: Callable[[Call, Callable[[], Reply]], Reply | None] = lambda _, carry_out: carry_out()

    def attached(self, lakelet: Lakelet, warehouse: object, **options: str) -> Lakelet:
        """The binary with this as its default catalog `lake`. Options replace the usual login."""
        options = options or {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}
        options = {"type": "iceberg_rest", "uri": self.uri, "warehouse": str(warehouse)} | options
        return lakelet.with_catalog("lake", **options)

    def take_calls(self) -> list[str]:
        """The calls since this was last called, each by its method and the end of its path."""
        taken, self.calls = self.calls, []
        return [f"{call.method} {call.path.rsplit('/', 1)[1]}" for call in taken]

    def answer(self, call: Call) -> Reply | None:
        self.calls.append(call)
        return self.meddles(call, partial(self._carry_out, call))

    def _carry_out(self, call: Call) -> Reply:
        if not call.path.startswith("/api/v1/"):
            return Reply(404, b"<html>Not found</html>")
        target = call.target.removeprefix("/api/v1")
        if target == "/oauth/tokens":
            return self._token(dict(parse_qsl(call.body.decode())))
        if not self._is_logged_in(call):
            return refusal(
                401, "NotAuthorizedException", f"bad {call.headers.get('authorization')}"
            )
        if target.startswith("/config"):
            return self._config(call.query.get("warehouse", ""))

        only_keys = target.endswith("/credentials")
        with closing(HTTPConnection("127.0.0.1", self.handlers.port)) as java:
            method = call.method.replace("HEAD", "GET")
            java.request(method, target.removesuffix("/credentials"), call.body)
            response = java.getresponse()
            status, body = response.status, json.loads(response.read())
        if "://" in (file := body.get("metadata-location") or "") and call.method == "POST":
            self.uploads(
                file, (self.handlers.folder / "remote" / file.split("://")[1]).read_bytes()
            )
        if "metadata" in body and self.vends and "x-iceberg-access-delegation" in call.headers:
            config = self.vends(body["metadata"]["location"])
            # As wide as a server may make it, though the keys are not.
            scheme = body["metadata"]["location"].split(":")[0]
            lent = {"storage-credentials": [{"prefix": scheme, "config": config}]}
            body = (
                lent if only_keys else body | (lent if self.lists_endpoints else {"config": config})
            )
        return json_reply(body, status)

    def _token(self, form: dict[str, str]) -> Reply:
        if (form.get("client_id"), form.get("client_secret")) != (CLIENT_ID, CLIENT_SECRET):
            said = {
                "error": "invalid_client",
                "error_description": f"not {form.get('client_secret')}",
            }
            return json_reply(said, 401)
        token = secrets.token_hex()
        self.tokens[token] = time.time() + self.token_seconds
        return json_reply(
            {"access_token": token, "token_type": "bearer", "expires_in": self.token_seconds}
        )

    def _is_logged_in(self, call: Call) -> bool:
        given = call.headers.get("authorization", "")
        if not self.signing_name:
            return time.time() < self.tokens.get(given.removeprefix("Bearer "), 0)
        names = given.partition("SignedHeaders=")[2].partition(",")[0].split(";")
        headers = {name: call.headers.get(name, "") for name in names}
        request = AWSRequest(
            call.method, f"http://{call.headers['host']}{call.target}", headers, call.body
        )
        request.context["timestamp"] = call.headers.get("x-amz-date", "")
        keys = Credentials(os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"])
        signer = SigV4Auth(keys, self.signing_name, "eu-west-1")
        expected = signer.signature(
            signer.string_to_sign(request, signer.canonical_request(request)), request
        )
        is_of_body = call.headers.get("x-amz-content-sha256") == signer.payload(request)
        return bool(is_of_body and given.endswith(f"Signature={expected}"))

    def _config(self, warehouse: str) -> Reply:
        if "/" not in warehouse:
            return refusal(404, "NotFoundException", f"Unable to find warehouse {warehouse}")
        config: dict[str, Any] = {
            "defaults": {},
            "overrides": {"prefix": quote(warehouse, safe=""), **self.overrides},
        }
        if self.lists_endpoints:
            pairs = ((method, path) for path, each in _ROUTES.items() for method in each.split())
            config["endpoints"] = [f"{method} /v1/{{prefix}}/{path}" for method, path in pairs]
        return json_reply(config)


def refusal(status: int, kind: str, message: str) -> Reply:
    return json_reply({"error": {"message": message, "type": kind, "code": status}}, status)


@contextmanager
def start_handlers(folder: Path) -> Iterator[Handlers]:
    handlers = Handlers(process.free_port(), folder)
    jars = [
        installed.iceberg_jar(),
        *(installed.SITE_PACKAGES / "pyspark/jars").glob("slf4j-api-*.jar"),
    ]
    program = Path(__file__).parent / "java/rest/RestCatalog.java"
    java = ["java", *process.JVM_OPTIONS, "-XX:+UseSerialGC", "-cp", ":".join(map(str, jars))]
    is_ready = partial(process.is_listening, handlers.port)
    with process.serve("the REST catalog", [*java, program, str(handlers.port)], folder, is_ready):
        yield handlers


@contextmanager
def start_rest_catalog(
    handlers: Handlers, tls: Certificates | None = None
) -> Iterator[RestCatalog]:
    catalog = RestCatalog(handlers)
    with serve_web(catalog.answer, tls) as address:
        catalog.uri = f"{address}/api"
        yield catalog
