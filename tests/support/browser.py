"""Headless Chromium, driven through the pipe of its DevTools protocol."""

import base64
import fcntl
import itertools
import json
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

PROGRAM = shutil.which("chromium") or shutil.which("google-chrome")
FLAGS = (
    "--headless --no-sandbox --no-zygote --disable-gpu --disable-dev-shm-usage --no-first-run "
    "--disable-extensions --disable-background-networking --disable-component-update "
    "--disable-sync --hide-scrollbars --remote-debugging-pipe "
    "--disable-features=IsolateSandboxedIframes"
)


OFFLINE = "--host-resolver-rules=MAP * ~NOTFOUND"


class Browser:
    """One tab. ``problems`` has the page's exceptions, dialogs, complaints and requests."""

    def __init__(self):
        self.folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.pipe, theirs = socket.socketpair()
        self.pipe.settimeout(120)
        # Chromium reads descriptor 3 and writes 4.
        end = fcntl.fcntl(theirs, fcntl.F_DUPFD, 5)
        line = [
            PROGRAM,
            *FLAGS.split(),
            OFFLINE,
            f"--user-data-dir={self.folder.name}",
            "about:blank",
        ]
        self.process = subprocess.Popen(
            ["bash", "-c", f'exec "$@" 3<&{end} 4>&{end}', "-", *line],
            pass_fds=[end],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        os.close(end)
        theirs.close()
        self.numbers, self.unread, self.session = itertools.count(1), b"", {}
        self.problems, self.loaded = [], False
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def close(self):
        self.pipe.close()
        try:
            self.process.wait(10)
        finally:
            self.process.kill()
            self.folder.cleanup()

    def _send(self, method, **params):
        number = next(self.numbers)
        message = {"id": number, "method": method, "params": params} | self.session
        self.pipe.sendall(json.dumps(message).encode() + b"\0")
        return number

    def _receive(self):
        while b"\0" not in self.unread:
            piece = self.pipe.recv(1 << 20)
            assert piece, "Chromium has ended"
            self.unread += piece
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        event, params = message.get("method", ""), message.get("params")
        self.loaded |= event == "Page.loadEventFired"
        if event == "Page.javascriptDialogOpening":
            self._send("Page.handleJavaScriptDialog", accept=False)
        if event.endswith(("exceptionThrown", "DialogOpening", "entryAdded")) or (
            event == "Network.requestWillBeSent" and params["type"] != "Document"
        ):
            self.problems.append(params)
        return message

    def call(self, method, **params):
        number = self._send(method, **params)
        while (message := self._receive()).get("id") != number:
            pass
        assert "result" in message, message
        return message["result"]

    def open(self, path, scheme="light", width=1200, height=800):
        self.problems.clear()
        self.call(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            deviceScaleFactor=1,
            mobile=False,
        )
        self.call(
            "Emulation.setEmulatedMedia",
            features=[{"name": "prefers-color-scheme", "value": scheme}],
        )
        self.loaded = False
        self.call("Page.navigate", url=Path(path).absolute().as_uri())
        while not self.loaded:
            self._receive()

    def run(self, expression):
        answer = self.call(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def texts(self, selector):
        return self.run(
            f"[...document.querySelectorAll({json.dumps(selector)})].map(e => e.textContent)"
        )

    def search(self, text):
        self.run("document.querySelector('input').select()")
        self.call("Input.insertText", text=text)

    def click(self, selector, label=""):
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        self.run(f"{found}.find(e => e.textContent.startsWith({json.dumps(label)})).click()")

    def screenshot(self):
        return base64.b64decode(self.call("Page.captureScreenshot")["data"])
