"""Opens a report in headless Chromium."""

import html
import json
import re
import subprocess
from pathlib import Path

from programs import need

HELPERS = """
const table = header => [...document.querySelectorAll(".table")].find(box =>
    box.querySelector("th").textContent === header);
const rows = header => [...table(header).querySelectorAll("tbody tr")].map(row =>
    [...row.cells].map(cell => cell.textContent.trim()));
const sort = (header, column) => table(header).querySelectorAll("th")[column].click();
const unfold = () => document.querySelectorAll("details").forEach(part => part.open = true);
const texts = selector => [...document.querySelectorAll(selector)].map(part => part.textContent);
"""


def browse(script, page="report.html"):
    """What a script returns, when it runs in the page after the page's own."""
    probe = f"<script>{HELPERS} document.title = JSON.stringify((() => {{ {script} }})())</script>"
    Path("probe.html").write_bytes(Path(page).read_bytes() + probe.encode())
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--user-data-dir=profile", "--dump-dom"]
    flags += ["--disable-background-networking", "--disable-component-update", "--no-first-run"]
    flags += ["--window-size=1280,800"]
    command = [need("chromium"), *flags, Path("probe.html").resolve().as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    return json.loads(html.unescape(re.search("<title>(.*?)</title>", dom)[1]))
