"""Opens pages in headless Chromium, and tells what they held and asked for."""

import html
import json
import os
import re
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import pytest

_FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--enable-logging=stderr"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
# The pages allow no script of their own, so one on a page around them looks at each.
_INSPECTOR = """<!DOCTYPE html><link rel="icon" href="data:,">%s<pre id="found"></pre><script>
onload = () => found.textContent = JSON.stringify(Array.from(frames, ({document: page, performance}) => ({
    text: page.body.textContent,
    links: Array.from(page.links, link => link.href),
    n_charts: page.querySelectorAll("svg").length,
    overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
    live: Array.from(page.querySelectorAll("*"))
        .filter(each => /^(script|img|iframe|object|embed|link|form)$/.test(each.localName)
            || each.getAttributeNames().some(name => name.startsWith("on")))
        .map(each => each.localName),
    requests: performance.getEntriesByType("resource").map(entry => entry.name),
})))</script>"""


def chromium(*arguments):
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not program:
        pytest.skip("Chromium is not on the PATH")
    # Chromium will not start as root with its sandbox.
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = [program, *_FLAGS, *as_root, f"--user-data-dir={profile}", *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)


def open_pages(folder):
    """What each page under the folder showed, by its path, and what Chromium blocked or complained of."""
    names = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.html"))
    frames = "".join(f'<iframe src="/{quote(name)}" width="1000"></iframe>' for name in names)

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.path != "/":
                return super().do_GET()
            self.send_response(200)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.end_headers()
            return self.wfile.write((_INSPECTOR % frames).encode())

        def log_message(self, *_):
            pass

    with (
        ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server,
        ThreadPoolExecutor() as pool,
    ):
        pool.submit(server.serve_forever, 0.05)
        origin = f"http://127.0.0.1:{server.server_port}/"
        try:
            result = chromium("--dump-dom", origin)
        finally:
            server.shutdown()
    found = html.unescape(re.search(r'<pre id="found">(.*?)</pre>', result.stdout, re.DOTALL)[1])
    pages = dict(zip(names, json.loads(found.replace(origin, "")), strict=True))
    return pages, [line for line in result.stderr.splitlines() if ":CONSOLE" in line]
