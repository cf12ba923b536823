"""`python -m cgjax.launch`, which is `cgjax launch`."""

from cganalysis.commands.shared.app import new_app, run_app
from cgjax.commands.launch import launch

if __name__ == "__main__":
    app = new_app()
    app.command()(launch)
    run_app(app, "python -m cgjax.launch")
