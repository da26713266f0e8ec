import gc
import os
from contextlib import ExitStack
from pathlib import Path

# Most of the suite's time goes to compiling, and little of it to running what was compiled.
os.environ.setdefault(
    "XLA_FLAGS", "--xla_backend_optimization_level=1 --xla_cpu_opt_preset=CPU_OPT_PRESET_FAST_COMPILE"
)
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # each core has a worker already, and idle threads spin

import jax
import numba
import pytest
from children import Child
from jax.experimental.compilation_cache import compilation_cache

from isaxc import cli

gc.set_threshold(100_000)  # as the command line does


@pytest.fixture(scope="session")
def _compiled_code(tmp_path_factory):
    """One cache for the workers and the command lines that they start. It is new for each run, unless one is named."""
    own = tmp_path_factory.getbasetemp()
    of_the_run = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    folder = Path(os.environ.get("ISAXC_TEST_CACHE") or of_the_run / "compiled").expanduser().absolute()
    folder.mkdir(0o700, parents=True, exist_ok=True)
    compilation_cache.set_cache_dir(str(folder))
    compilation_cache.reset_cache()  # JAX may have found that it has no cache while the tests were collected
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    return folder


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch, _compiled_code):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ISAXC_CACHE", str(_compiled_code))


@pytest.fixture
def unoptimised(monkeypatch):
    """LLVM's level 0, for tests that hardly run what they compile. Long runs of sweeps take many times as long."""
    monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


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


@pytest.fixture
def checking_bounds(monkeypatch):
    """A stray index in the native loops then raises, where it would read or write other memory."""
    monkeypatch.setenv("NUMBA_BOUNDSCHECK", "1")
    numba.config.reload_config()
    yield
    monkeypatch.undo()
    numba.config.reload_config()
