import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent.parent
pytest_plugins = ["pytester"]


@pytest.fixture(scope="session")
def puppet(tmp_path_factory):
    program = tmp_path_factory.mktemp("programs") / "puppet"
    source = [f"-I{ROOT}/.cache/nvtx/13/include", ROOT / "tests/programs/puppet.c"]
    subprocess.run(["cc", "-D_GNU_SOURCE", *source, "-o", program, "-pthread", "-ldl"], check=True)
    return program


@pytest.fixture
def record(puppet, tmp_path):
    def record(name, script, **variables):
        trace = tmp_path / name
        trace.parent.mkdir(exist_ok=True)
        command = ["nvtx-viewer", "record", "-o", trace, "--", puppet]
        lines = script.replace("; ", "\n") + "\n"
        subprocess.run(command, input=lines, text=True, check=True, env={**os.environ, **variables})
        return trace

    return record
