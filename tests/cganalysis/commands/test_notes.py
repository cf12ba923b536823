import logging

import pytest

from cganalysis.commands.shared.app import showing_notes


@pytest.mark.parametrize("terminal", [False, True])
def test_a_command_shows_warnings_and_only_a_terminal_shows_downloads(capsys, monkeypatch, terminal):
    monkeypatch.setattr("sys.stderr.isatty", lambda: terminal)
    with showing_notes():
        logging.getLogger("cganalysis.io.context_file").warning("100% a title")
        logging.getLogger("cgjax.data.downloads").info("Downloading")
    assert capsys.readouterr().err == "note: 100% a title\n" + "note: Downloading\n" * terminal
