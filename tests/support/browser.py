"""A report in a real browser that is offline."""

import shutil
from contextlib import contextmanager

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert path, "These tests need Chromium on the PATH."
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
