"""The page of a model with 100,000 nodes in Chromium, against one that only parses its data."""

import sys
import tempfile
import time
from pathlib import Path

import onnxray
from browser import Browser
from builder import Graph, clone

NODES, MOST_TIMES = 100_000, 3
PARSE = "<script>JSON.parse(document.getElementById('data').textContent)</script>"
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def main():
    g = Graph()
    x, step = g.input("x", [4, 16]), g.weight(16, scale=0.1)
    for _ in range(NODES // 2):
        x = g.Sin(g.Add(x, step))
    reference = g.model(x)
    candidate = clone(reference)
    candidate.graph.node[-2001].op_type = "Cos"
    report, browser = onnxray.sbs(reference, candidate), Browser()

    def timed(action, *arguments):
        start = time.perf_counter()
        action(*arguments)
        browser.run(PAINTED)
        return time.perf_counter() - start

    with tempfile.TemporaryDirectory() as folder:
        page, plain = Path(folder, "page.html"), Path(folder, "plain.html")
        writing, opening = timed(report.save, page), timed(browser.open, page)
        print(f"{browser.texts('.count')[0]} in {page.stat().st_size / 1e6:.0f} MB")
        print(f"is written in {writing:.2f} s, and opens in {opening:.2f} s")
        print(f"sorts in {timed(browser.click, '.head button', 'accumulated'):.2f} s")
        print(f"searches in {timed(browser.search, 'node_add_99'):.2f} s")
        assert not browser.problems, browser.problems
        plain.write_text(page.read_text().rpartition("<script>")[0] + PARSE)
        peer = timed(browser.open, plain)
    browser.close()
    print(f"parsing alone takes {peer:.2f} s; the page takes {opening / peer:.1f} times that")
    return int(opening > MOST_TIMES * peer)


if __name__ == "__main__":
    sys.exit(main())
