import sys
from types import SimpleNamespace

import pytest
from inference.commands import LOADER, main


@pytest.fixture
def predict(tmp_path, monkeypatch, capsys):
    """Runs the command in an empty folder, with a model that always finds the same two boxes."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "boxwood.api.load", LOADER)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["boxwood", "predict", "--model", "run", *arguments])
        with pytest.raises(SystemExit) as ending:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(status=ending.value.code, out=out, err=err)

    return run
