"""Runs one subcommand in this process."""

from typer.testing import CliRunner

from cganalysis.commands.shared.app import new_app


def invoke(command, *arguments):
    app = new_app()
    app.command()(command)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
