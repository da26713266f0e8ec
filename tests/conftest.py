import gc
import os
from contextlib import ExitStack

import pytest
from children import Child

from isaxc import cli

# Most of the suite's time goes to compiling, and little of it to running what was compiled.
os.environ.setdefault(
    "XLA_FLAGS", "--xla_backend_optimization_level=1 --xla_cpu_opt_preset=CPU_OPT_PRESET_FAST_COMPILE"
)
gc.set_threshold(100_000)  # as the command line does


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ISAXC_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def run_cli(capsys, monkeypatch):
    """Runs the command line in this process, and gives its exit code, output and messages."""
    # The cache is a global setting of JAX, which would outlive the test.
    monkeypatch.setattr("isaxc.cli.commands.cache_compiled_code", lambda: None)

    def run(*arguments):
        code = cli.exit_code([str(argument) for argument in arguments])
        return (code, *capsys.readouterr())

    return run


@pytest.fixture
def start_cli():
    """Starts the command line as a process of its own, which is killed when the test ends."""
    with ExitStack() as stack:
        yield lambda *arguments, python=("-m", "isaxc"): stack.enter_context(Child(*arguments, python=python))
