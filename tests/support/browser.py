"""A report in a real browser that is offline."""

from contextlib import contextmanager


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
