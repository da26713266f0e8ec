"""Signals, closed streams and the exit of the command line, alone and on several hosts."""

import gzip
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from children import Child, two_hosts

import isaxc

pytestmark = pytest.mark.skipif(os.name != "posix", reason="these signals are POSIX's")

PAIR = "param J = 1  data h[2] = 0  spin s[2]  edge J on s over grid  field h on s  report c = s[0] * s[1]\n"
ENDLESS = PAIR + "param n  run infer(method=gibbs, sweeps=n, chains=8) for n in {10, 1e12}"
OFTEN = "from isaxc.runtime.sampling import sampler; sampler.CHECKPOINT_SECONDS = 0.2\n"
HASTY = "from isaxc.runtime.chains import hosts; hosts.SILENT_SECONDS, hosts.WAIT_MILLISECONDS = 5, 1000"


@pytest.fixture(autouse=True)
def _endless_model(_in_scratch_folder):
    Path("m.isx").write_text(ENDLESS)


def assert_interrupted_with_its_work(folder):
    first, second = isaxc.read(folder)
    assert first.reports and "interrupted" in second.refusal.message and second.final["s"].shape == (8, 2)


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGINT"])
def test_a_signal_is_ctrl_c_even_if_it_comes_twice_or_was_ignored(name):
    inherited = "from signal import *; signal(SIGINT, SIG_IGN); signal(SIGHUP, SIG_DFL)\n"
    with Child("m.isx", "-o", "run", before=inherited + OFTEN) as child:
        child.wait_for("run/checkpoint-1.npz")
        for _ in range(2):
            child.send_signal(getattr(signal, name))
        assert child.ended()[0] == 130
    assert_interrupted_with_its_work("run")


@pytest.mark.parametrize(
    "sending",
    [
        "signal.pthread_kill(threading.get_ident(), signal.SIGTERM)",
        "sys.unraisablehook(types.SimpleNamespace(exc_type=KeyboardInterrupt))",
    ],
)
def test_a_signal_that_misses_the_main_thread_still_stops_the_run(sending):
    before = f"""{OFTEN}import os, signal, sys, threading, time, types
def send():
    while not os.path.exists("run/checkpoint-1.npz"):
        time.sleep(0.02)
    {sending}
threading.Thread(target=send, daemon=True).start()"""
    with Child("m.isx", "-o", "run", before=before) as child:
        assert child.ended()[0] == 130
    assert_interrupted_with_its_work("run")


def test_nohup_still_holds_and_a_gpu_is_not_reserved(monkeypatch):
    monkeypatch.delenv("XLA_PYTHON_CLIENT_PREALLOCATE", raising=False)
    code = """import os, signal
from isaxc.cli import process
signal.signal(signal.SIGHUP, signal.SIG_IGN)
process.prepare()
signal.raise_signal(signal.SIGHUP)
print(os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"])"""
    with Child(python=("-c", code)) as child:
        assert child.communicate() == ("false\n", "")


def test_a_killed_fit_leaves_its_values():
    Path("m.isx").write_text("learn J = 0  spin s[2]  edge J on s[0], s[1]")
    Path("s.csv").write_text("1,1\n-1,-1\n1,1\n1,-1\n")
    often = "from isaxc.runtime.fitting import fitter; fitter.SAVE_SECONDS = 0.2"
    with Child("fit", "m.isx", "--examples=s=s.csv", "--rate=0.01", "--steps=1e9", "-o", "run", before=often) as child:
        child.wait_for("run/unfinished-0.npz")
    assert 0 < np.load("run/fitted.npz")["J"] < 1 and isaxc.read("run").unfinished


@pytest.mark.parametrize("command", ["check", "emit", "infer"])
def test_nobody_reads_the_output(command):
    Path("m.isx").write_text("spin s[2]  edge 1 on s over grid  report c = s[0] * s[1]")
    reader, writer = os.pipe()
    os.close(reader)
    with Child(command, "m.isx", stdout=writer) as child:
        os.close(writer)
        code, messages = child.ended()
    assert code == 0 and messages.partition("\n")[0] in ("", "note: this program reads arrays.npz")
    assert command != "infer" or isaxc.read("m.out/001").reports["c"].value == pytest.approx(np.tanh(1))


@pytest.mark.parametrize(("flags", "code"), [((), 0), (("-D", "K=1"), 2)])
def test_there_is_no_output_at_all(flags, code):
    Path("m.isx").write_text(PAIR)
    closing = "import os, sys; os.closerange(0, 3); os.execv(sys.executable, [sys.executable, *sys.argv[1:]])"
    with Child("-m", "isaxc", "m.isx", *flags, python=("-c", closing)) as child:
        assert child.ended() == (code, "")
    assert code or isaxc.read("m.out/001").exact


def test_an_extern_keeps_its_open_files_and_its_exit_handlers():
    Path("m.isx").write_text("param a  extern f  bit x[2]  score a * f(x)")
    Path("f.py").write_text("""import atexit, gzip, pathlib
logs = open("plain.log", "w"), gzip.open("packed.gz", "wt")
atexit.register(pathlib.Path("goodbye").touch)
def f(x):
    for log in logs:
        log.write("called")
    print("called", end="")
    return x.sum(axis=1)
""")
    with Child("m.isx", "-D", "f=f.py:f", "-D", "a=1,2,3") as child:
        calls = child.communicate()[0].count("called")
    assert child.returncode == 0 and calls >= 3 and Path("goodbye").exists()
    assert Path("plain.log").read_text() == "called" * calls
    assert gzip.decompress(Path("packed.gz").read_bytes()).decode() == Path("plain.log").read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="others do not enforce the cap")
def test_xla_runs_out_of_address_space():
    Path("m.isx").write_text("var s[2**24] in range(3)  potts 1 on s over grid  report m = mean(s)")
    capped = """import jax, resource, isaxc.options
jax.numpy.ones(1).block_until_ready()
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**31,) * 2)
isaxc.options.Options.require_memory = lambda *_: None"""
    with Child("m.isx", "--method=gibbs", "--sweeps=4", "--chains=1024", before=capped) as child:
        code, said = child.ended()
    assert code == 3 and "not enough memory" in said and "Traceback" not in said


def test_what_the_hosts_must_share():
    from isaxc.cli.workers import run_digests

    def digests(text=PAIR, options={}, **bound):  # noqa: B006
        return run_digests(isaxc.loads(text, **bound), "infer", options).items()

    others = digests(PAIR + "score s[0]"), digests(options={"seed": 1}), digests(J=2), digests(h=[0, 1])
    differences = [next(what for what, digest in other if (what, digest) not in digests()) for other in others]
    assert differences == ["another model", "other options", "other parameters", "other data"]


def test_a_worker_with_other_data_is_refused_on_both_sides():
    with two_hosts(worker=("m.isx", "-D", "h=[0,1]")) as hosts:
        assert all(code == 2 and "process 1 has other data" in said for code, said in map(Child.ended, hosts))
    assert not Path("run").exists()


def listening(child):
    """Its TCP addresses, in the kernel's hexadecimal."""
    files = set()
    for link in Path(f"/proc/{child.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            files.add(str(link.readlink()))
    rows = [row.split() for table in Path("/proc/net").glob("tcp*") for row in table.read_text().splitlines()]
    return [row[1] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in files]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_nothing_listens_but_the_coordinator():
    with two_hosts(before=OFTEN) as hosts:
        hosts[0].wait_for("run/checkpoint-1.npz")
        (address,), others = map(listening, hosts)
    port = int(hosts[0].args[hosts[0].args.index("--coordinator") + 1].partition(":")[2])
    assert address.endswith(f"0100007F:{port:04X}") and not others


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_ctrl_c_ends_the_wait_for_other_hosts():
    with_exit_handlers = "from isaxc.cli import process; process.externs.append(print)"
    with two_hosts(worker=("--help",), before=with_exit_handlers) as (first, _):
        while first.poll() is None and not listening(first):
            time.sleep(0.05)
        first.send_signal(signal.SIGINT)
        code, said = first.ended()
    assert code == 130 and said.endswith("error: interrupted\n")


@pytest.mark.parametrize(("target", "codes"), [(0, [130, 0]), (1, [130, 130])])
def test_sigterm_on_any_host_saves_the_run(target, codes):
    with two_hosts(before=OFTEN) as hosts:
        hosts[0].wait_for("run/checkpoint-1.npz")
        hosts[target].terminate()
        assert [host.ended()[0] for host in hosts] == codes
    assert_interrupted_with_its_work("run")


def test_an_anneal_keeps_its_best_when_a_worker_dies():
    often = "\nfrom isaxc.runtime.search import search; search.SAVE_SECONDS = 0.2"
    Path("m.isx").write_text("data J[9, 9, 2] = normal(0, 1, 1) spin s[9, 9] periodic edge J on s over grid")
    arguments = "optimize", "m.isx", "--method=anneal", "--time-limit=1000"
    with two_hosts(arguments, arguments, HASTY + often) as hosts:
        hosts[0].wait_for("run/unfinished-0.npz")
        hosts[1].kill()
        code, said = hosts[0].ended()
    assert code == 3 and "process 1 has ended" in said and "Traceback" not in said
    assert isaxc.read("run").best.objective > 0


@pytest.mark.parametrize("dead", [1, 0])
def test_a_dead_host_ends_the_run(dead):
    with_exit_handlers = "\nfrom isaxc.cli import process; process.externs.append(print)"
    with two_hosts(before=OFTEN + HASTY + with_exit_handlers) as hosts:
        hosts[0].wait_for("run/checkpoint-1.npz")
        hosts[0].wait_for("run/result.json")
        hosts[dead].kill()
        code, said = hosts[1 - dead].ended()
    assert code == 3 and f"process {dead} has ended" in said and "Traceback" not in said
    assert not dead or isaxc.read("run")[0].reports
