from pathlib import Path

import pytest

from pinngen.compiler import compile_spec
from pinngen.spec import make_spec

DECAY = {
    "domain": {"t": [0, 2]},
    "unknowns": "y(t)",
    "parameters": {"k": {"guess": 2, "min": 0}, "start": 1},
    "equations": "y' = -k*y",
    "conditions": "y(0) = start",
    "data": "y.csv",
}


@pytest.fixture
def compiled(tmp_path, monkeypatch):
    """Compiles a decay with a learned rate, with some keys replaced, in a folder with its data."""
    monkeypatch.chdir(tmp_path)
    Path("y.csv").write_text("t,y\n0,1\n1,0.37\n2,0.14\n")
    return lambda **keys: compile_spec(make_spec(DECAY | keys))
