"""Making a report quickly, and reading its page."""

import html
import re

import matplotlib.figure
import pytest

from cganalysis.report import figures


@pytest.fixture
def drafts(monkeypatch):
    """Figures are drawn but neither laid out nor saved, which is most of a report's time."""

    def draft(panels, stamp):
        for panel in panels.values():
            panel.draw(matplotlib.figure.Figure().subplots())
        return {"png": b"", "pdf": stamp.encode()}

    monkeypatch.setattr(figures, "render", draft)


def text_of(page):
    return html.unescape(re.sub(r"<style>.*?</style>|<[^>]*>", " ", page.read_text(encoding="utf-8"), flags=re.S))
