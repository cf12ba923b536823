"""A stand-in for Google Cloud Storage on the loopback address, for the real gcsfs to talk to.

It has no rename, allows each object one write a second, and can be told to fail for a moment.
"""

import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import fsspec
import pytest
from etils.epath import backend


class Bucket(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Request)
        self.objects, self.written, self.lock = {}, {}, threading.Lock()
        self.too_fast = []
        """The objects whose write was refused."""
        self.before = lambda method, name: None
        """Is called before each request is served. It may wait, or return a status to fail with."""

    def names(self, prefix):
        return [name for name in self.objects if name.startswith(prefix)]

    def describe(self, name):
        size, moment = len(self.objects[name]), "2020-01-01T00:00:00.000Z"
        return {"name": name, "bucket": "bucket", "size": str(size), "updated": moment, "timeCreated": moment}

    def write(self, name, content, only_if_new=False):
        if only_if_new and name in self.objects:
            return 412, {}
        if time.monotonic() - self.written.get(name, -1) < 1:
            self.too_fast.append(name)
            return 429, {}
        self.objects[name], self.written[name] = content, time.monotonic()
        return 200, self.describe(name)

    def listing(self, prefix, delimiter):
        rests = {name: name.removeprefix(prefix) for name in sorted(self.names(prefix))}
        folders = {prefix + rest.partition("/")[0] + "/" for rest in rests.values() if delimiter and "/" in rest}
        items = [self.describe(name) for name, rest in rests.items() if not (delimiter and "/" in rest)]
        return 200, {"kind": "storage#objects", "items": items, "prefixes": sorted(folders)}


class Request(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def serve(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        names = [unquote(name) for name in re.findall(r"/o/([^/]+)", url.path)]
        if url.path.startswith("/upload"):
            _, described, body = body.split(b"\n\n", 2)
            names, body = [json.loads(described.splitlines()[0])["name"]], body.rpartition(b"\n--")[0]
        status, content = self.server.before(self.command, names[-1] if names else ""), {}
        if not status:
            with self.server.lock:
                status, content = self.answer(url.path, dict(parse_qsl(url.query)), names, body)
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Content-Length", len(content))
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(content)

    def answer(self, path, query, names, body):
        bucket = self.server
        if path.startswith("/upload"):
            return bucket.write(names[0], body, query.get("ifGenerationMatch") == "0")
        if not names:
            return bucket.listing(query.get("prefix", ""), query.get("delimiter"))
        if names[0] not in bucket.objects:
            return 404, {}
        if self.command == "DELETE":
            return 200, bucket.objects.pop(names[0])[:0]
        if "/rewriteTo/" in path:
            status, described = bucket.write(names[1], bucket.objects[names[0]])
            return status, {"done": True, "resource": described}
        if query.get("alt") != "media":
            return 200, bucket.describe(names[0])
        first, last = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "bytes=0-")).groups()
        return 200, bucket.objects[names[0]][int(first) : int(last) + 1 if last else None]

    do_GET = do_POST = do_DELETE = serve

    def log_message(self, *_):
        pass


@pytest.fixture
def bucket(monkeypatch):
    """Every `gs://` path goes to the stand-in. No credentials are looked for, and no other client is made."""
    from gcsfs import GCSFileSystem  # The class that fsspec gives a launch.

    with Bucket() as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        client = GCSFileSystem("none", token="anon", endpoint_url=address, use_listings_cache=False)
        # Its gRPC clients would not talk to the stand-in.
        for name in ("_get_control_plane_client", "_get_grpc_client"):
            monkeypatch.setattr(client, name, lambda: pytest.fail("gcsfs made another client"))
        monkeypatch.setattr(fsspec, "filesystem", lambda *_, **__: client)
        monkeypatch.setattr(backend._FileSystemSpecBackend, "_get_filesystem", lambda *_: client)
        monkeypatch.setattr("etils.epath.gpath._is_tf_installed", lambda: False)
        yield server
        server.shutdown()
