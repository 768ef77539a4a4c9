"""A plain static host on loopback, whose downloads a test can cut or stall."""

import threading
import zlib
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from mimetypes import guess_type
from urllib.parse import unquote, urlsplit

SUB_PATH = "/some where/deep/"


class Host(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder = folder
        self.url = f"http://127.0.0.1:{self.server_port}{SUB_PATH}"
        self.headers = {"Access-Control-Allow-Origin": "*", "Access-Control-Expose-Headers": "ETag"}
        self.fault = None  # "cut" or "stall" half way, or "cut-unsized", where the browser can't tell
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        host, path = self.server, unquote(urlsplit(self.path).path)
        file = host.folder / (path.removeprefix(SUB_PATH) or "index.html")
        if not (path.startswith(SUB_PATH) and file.resolve().is_relative_to(host.folder.resolve()) and file.is_file()):
            return self.send_error(404)
        content = file.read_bytes()
        headers = {"Content-Type": guess_type(file)[0] or "application/octet-stream", "Cache-Control": "no-store"}
        headers["ETag"] = f'"{zlib.crc32(content)}"'
        if host.fault != "cut-unsized":
            headers["Content-Length"] = len(content)
        self.send_response(200)
        self.end_headers(headers)
        with suppress(ConnectionError):
            self.wfile.write(content[: len(content) // 2] if host.fault else content)
        if host.fault == "stall":
            host.closing.wait()

    def end_headers(self, headers=()):
        for name, value in (dict(headers) | self.server.headers).items():
            self.send_header(name, value)
        super().end_headers()

    def log_message(self, *_):
        pass
