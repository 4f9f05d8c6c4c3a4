"""Opens pages in one headless Chromium, as files, and tells what they held, asked for and cut off."""

import atexit
import base64
import json
import os
import shutil
import subprocess
import tempfile
from functools import cache
from itertools import count
from pathlib import Path
from select import select
from urllib.parse import unquote

import pytest

_MM = 1 / 25.4
# The medium, and the width in CSS pixels. A4 less two margins of 20 mm is 170 mm wide.
VIEWS = {"desktop": ("screen", 1280), "phone": ("screen", 390), "print": ("print", int(170 * _MM * 96))}
_FLAGS = [
    *("--headless", "--disable-gpu", "--no-first-run", "--disable-sync", "--disable-extensions", "--hide-scrollbars"),
    *("--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"),
    # Or else each page gets a new process, which takes longer than the page.
    "--disable-features=RenderDocument,BackForwardCache,ProactivelySwapBrowsingInstance",
]
_PATIENCE = 120
_INSPECT = Path(__file__).with_name("inspect_page.js").read_text(encoding="utf-8")


class Chromium:
    """One tab, driven by the DevTools protocol over a pipe. The browser ends when the pipe does."""

    def __init__(self, program):
        self._profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        # Chromium will not start as root with its sandbox.
        flags = [*_FLAGS, *(["--no-sandbox"] if os.geteuid() == 0 else []), f"--user-data-dir={self._profile.name}"]
        # It reads commands from descriptor 3 and answers on 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 <&- >&2', "sh", program, *flags, "--remote-debugging-pipe"]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen([*command, "about:blank"], stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
        self._ids, self._unread, self._session, self.events = count(), bytearray(), {}, []
        tab = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", **tab, flatten=True)
        for domain in ("Page", "Log", "Network"):
            self.send(f"{domain}.enable")

    def close(self):
        self._process.stdin.close()
        self._process.wait(_PATIENCE)
        self._process.stdout.close()
        self._profile.cleanup()

    def send(self, method, **params):
        number = next(self._ids)
        self._process.stdin.write(
            json.dumps({"id": number, "method": method, "params": params, **self._session}).encode()
        )
        self._process.stdin.write(b"\0")
        self._process.stdin.flush()
        while (message := self._receive()).get("id") != number:
            self.events.append(message)
        assert "error" not in message, message
        return message["result"]

    def _receive(self):
        while b"\0" not in self._unread:
            assert select([self._process.stdout], [], [], _PATIENCE)[0], "Chromium does not answer"
            chunk = os.read(self._process.stdout.fileno(), 1 << 20)
            assert chunk, "Chromium has ended"
            self._unread += chunk
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, path):
        self.events.clear()
        assert "errorText" not in self.send("Page.navigate", url=path.resolve().as_uri()), path
        while not self.seen("Page.loadEventFired"):
            self.events.append(self._receive())

    def show_as(self, view):
        media, width = VIEWS[view]
        self.send("Emulation.setEmulatedMedia", media=media)
        self.send("Emulation.setDeviceMetricsOverride", width=width, height=800, deviceScaleFactor=1, mobile=False)

    def evaluate(self, expression):
        answer = self.send("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")


@cache
def chromium():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not program:
        pytest.skip("Chromium is not on the PATH")
    browser = Chromium(program)
    atexit.register(browser.close)
    return browser


def open_page(path):
    """What a page shows.

    `text` is all of it, `opening` what a phone shows before any scrolling, and `printed` what paper does. `cut_off`
    names whatever, in any of the VIEWS, lies beyond the page, has to be scrolled to, or runs out of its box.
    """
    browser = chromium()
    browser.show_as("phone")
    browser.open(path)
    browser.evaluate(_INSPECT)
    page = browser.evaluate("contents()") | {"cut_off": []}
    for view in VIEWS:
        browser.show_as(view)
        page["cut_off"] += [f"{view}: {what}" for what in browser.evaluate("cutOff()")]
    return page | {
        "printed": browser.evaluate("words(document.body.innerText)"),
        "requests": [each["request"]["url"] for each in browser.seen("Network.requestWillBeSent")][1:],
        "complaints": [each["entry"]["text"] for each in browser.seen("Log.entryAdded")],
    }


def open_pages(folder, pattern="**/*.html"):
    """Each page under the folder by its path, with addresses relative to the folder; and all that Chromium blocked."""
    pages = {path.relative_to(folder).as_posix(): open_page(path) for path in sorted(folder.glob(pattern))}
    for page in pages.values():
        for key in ("links", "requests"):
            page[key] = [unquote(url).removeprefix(f"file://{folder.resolve()}/") for url in page[key]]
    return pages, [complaint for page in pages.values() for complaint in page["complaints"]]


def picture(path, view, target, height=None):
    """Save the page as a PNG, whole or down to `height`."""
    browser = chromium()
    browser.show_as(view)
    browser.open(path)
    height = height or browser.evaluate("document.documentElement.scrollHeight")
    clip = {"x": 0, "y": 0, "width": VIEWS[view][1], "height": height, "scale": 1}
    image = browser.send("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
    target.write_bytes(base64.b64decode(image["data"]))


def printed(path):
    """The page as a PDF, on A4 with margins of 20 mm and, as browsers print by default, without backgrounds."""
    browser = chromium()
    browser.show_as("print")
    browser.open(path)
    margins = {f"margin{side}": 20 * _MM for side in ("Top", "Right", "Bottom", "Left")}
    document = browser.send("Page.printToPDF", paperWidth=210 * _MM, paperHeight=297 * _MM, **margins)
    return base64.b64decode(document["data"])
