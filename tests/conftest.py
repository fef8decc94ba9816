import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from populace.runtime.process import cache_compiled_code

cache_compiled_code()


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets that docs/data.md describes."""
    if not os.environ.get("POPULACE_DATA"):
        pytest.skip("set POPULACE_DATA to the folder of real data sets (see docs/data.md)")
    return Path(os.environ["POPULACE_DATA"])


@pytest.fixture
def cli(capsys):
    """Run the command line in this process; gives `code`, `out`, `err` and, with --json, `json`."""
    from populace.cli.app import run

    def call(*arguments):
        capsys.readouterr()
        code = run([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        parsed = json.loads(out) if "--json" in arguments and out else None
        return SimpleNamespace(code=code, out=out, err=err, json=parsed)

    return call
