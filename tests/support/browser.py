"""The machine's own Chromium, driven by Playwright, and a report opened in it offline."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def chromium() -> Iterator[Any]:
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not path:
        raise FileNotFoundError("Put Chromium on the PATH.")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=QUIET) as browser:
        yield browser


@contextmanager
def opened(browser, report, width=1280, **options):
    """Yield the page. Afterwards, check that it raised no error, opened no dialog and asked for nothing."""
    with browser.new_context(offline=True, viewport={"width": width, "height": 800}, **options) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url == report.as_uri() or faults.append(request.url))
        page.goto(report.as_uri())
        yield page
        assert not faults
