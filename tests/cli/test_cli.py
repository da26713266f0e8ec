import csv
import json
import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from known import CASES, ROOT
from PIL import Image

PAIR = "param J = 0.5\nparam h = 0\nspin s[2]\nedge J on s over grid\nfield h on s\nreport c = s[0] * s[1]\n"
GIBBS = ("--method", "gibbs", "--sweeps", "4000")


@pytest.fixture
def pair():
    Path("pair.isx").write_text(PAIR)
    return "pair.isx"


def test_a_run_fills_a_numbered_folder(run_cli, pair):
    for _ in range(2):
        code, out, _ = run_cli(pair, *GIBBS, "--draws", "5")
    folder = Path("pair.out/002")
    assert code == 0 and "converged" in out and str(folder) in out
    assert {path.name for path in folder.iterdir()} == {
        "program.py",
        "arrays.npz",
        "result.json",
        "summary.csv",
        "checkpoint-0.npz",
        "result-0.npz",
    }
    arrays = np.load(folder / "result-0.npz")
    assert (arrays["format"], arrays["draws/s"].shape, arrays["final/s"].shape) == (1, (32, 5, 2), (32, 2))
    assert arrays["marginals/s"].shape == (2, 2) and len(arrays["trace/energy"]) == 32


def test_scans_give_every_combination_with_the_last_fastest(run_cli, pair):
    code, out, _ = run_cli("infer", pair, *GIBBS, "-D", "beta=0.5:1:2", "-D", "J=0.1,-2/5", "--json", "-o", "here")
    found = json.loads(out)
    assert (code, found["format"], found["task"]) == (0, 1, "infer") and found == json.loads(
        Path("here/result.json").read_text()
    )
    points = [(result["params"]["beta"], result["params"]["J"]) for result in found["results"]]
    assert points == [(0.5, 0.1), (0.5, -0.4), (1, 0.1), (1, -0.4)]
    with open("here/summary.csv") as file:
        for row, (beta, coupling) in zip(csv.DictReader(file), points, strict=True):
            assert abs(float(row["c"]) - np.tanh(beta * coupling)) < 5 * float(row["c_error"])


def test_flags_override_the_run_statement(run_cli):
    Path("m.isx").write_text(PAIR + "run infer(method=gibbs, sweeps=50, chains=2) for J in {1, 2}, h in range(3)")
    results = json.loads(run_cli("m.isx", "--json", "--sweeps", "20", "-D", "J=7")[1])["results"]
    assert [(r["params"]["J"], r["params"]["h"], r["updates"]) for r in results] == [
        (7, h, 2 * 2 * 25) for h in range(3)
    ]


def test_data_observations_and_starts(run_cli):
    Path("m.isx").write_text("data h[n]\nspin s[n]\nvar wet in {no, yes}\nfield h on s\nscore 50 * s[0] * (wet == yes)")
    np.savez("data.npz", h=[0, -50, 50])
    code, out, _ = run_cli(
        "m.isx", *GIBBS, "--data", "data.npz", "--observe", "wet=yes", "--init", "s=[1,NA,-1]", "--json"
    )
    assert code == 0
    assert json.loads(out)["results"][0]["marginals"] == {"s": [[0, 1], [1, 0], [0, 1]], "wet": [0, 1]}


@pytest.mark.parametrize(
    ("arguments", "mentions"),
    [
        (["-D", "K=1"], "`K`"),
        (["-D", "J"], "no value"),
        (["-D", "J=abc"], "one number"),
        (["-D", "J=0:1"], "first:last:count"),
        (["--sweeps", "-3"], "at least 1"),
        (["--method", "gibs"], "`gibbs`"),
        (["--sweep", "3"], "--sweeps"),
        (["--observe", "t=1"], "`t`"),
        (["--memory-limit", "lots"], "4G"),
        (["-o", "."], "already in use"),
    ],
)
def test_a_wrong_command_line_exits_2(run_cli, pair, arguments, mentions):
    code, out, err = run_cli(pair, *arguments)
    assert (code, out) == (2, "") and mentions in err and not Path("pair.out").exists()


def test_a_wrong_model_exits_1_and_leaves_nothing(run_cli):
    code, _, err = run_cli(CASES / "misspelt_name.isx")
    assert code == 1 and "misspelt_name.isx:4:7" in err and "^^^^^^^" in err and not list(Path().glob("*.out"))


def test_a_refusal_exits_3_and_shows_no_estimate(run_cli):
    code, out, err = run_cli(CASES / "clique.isx", "--method", "gibbs", "--time-limit", "1", "--json")
    (result,) = json.loads(out)["results"]
    assert (
        code == 3 and "not converged" in err and not result["converged"] and not {"reports", "marginals"} & set(result)
    )
    assert {"final/s", "trace/energy"} <= set(np.load("clique.out/001/result-0.npz"))


def test_too_much_memory_is_refused_before_it_is_used(run_cli):
    code, _, err = run_cli(ROOT / "examples/ising.isx", *GIBBS, "-D", "L=16384", "--memory-limit", "1G")
    assert code == 3 and "memory" in err


def test_plots(run_cli):
    assert run_cli(ROOT / "examples/potts.isx", "-D", "L=32", "--sweeps", "100", "--plot")[0] == 0
    pictures = sorted(Path("potts.out/001").glob("*.png"))
    assert [path.name for path in pictures] == ["scan.png", *(f"snapshot-x-{k}.png" for k in range(3))]
    assert len(Image.open(pictures[1]).getcolors(10**6)) > 10


def test_labels_stay_text_in_the_summary(run_cli):
    Path("m.isx").write_text('var x in {"[red]a", "\x1b[2J"} score x == "[red]a"')
    code, out, _ = run_cli("m.isx", *GIBBS)
    assert code == 0 and "[red]a" in out and "\x1b" not in out


def test_gset(run_cli):
    Path("g.txt").write_bytes(b"4 2 stray\r\n1 2 3\r\n3 2 -1\r\n")
    code, out, _ = run_cli("infer", "g.txt", "--format", "gset", "-D", "beta=0.3", *GIBBS, "--json")
    (result,) = json.loads(out)["results"]
    cut = sum(weight / (1 + np.exp(-0.3 * weight)) for weight in (3, -1))
    assert code == 0 and len(result["marginals"]["x"]) == 4
    assert abs(result["energy"]["value"] + cut) < 5 * result["energy"]["error"]


@pytest.mark.parametrize(
    ("text", "mentions"),
    [
        ("3 2\n1 2 1\n", "g.txt:2:1"),
        ("3 2\n1 2 1\n2 3", "g.txt:3:1"),
        ("3 1\n\n0 2 1\n", "count from 1"),
        ("3\n", "starts with"),
    ],
)
def test_a_damaged_gset_file(run_cli, text, mentions):
    Path("g.txt").write_text(text)
    code, _, err = run_cli("check", "g.txt", "--format", "gset")
    assert code == 1 and mentions in err


def test_ctrl_c_keeps_finished_points_and_states(start_cli, monkeypatch):
    monkeypatch.setenv("ISAXC_CACHE", "cache")
    Path("m.isx").write_text(PAIR + "param n\nrun infer(method=gibbs, sweeps=n) for n in {10, 1e12}")
    process = start_cli("m.isx", "-o", "out")
    while not Path("out/result-0.npz").exists():
        assert process.poll() is None
        time.sleep(0.05)
    time.sleep(1)
    process.send_signal(signal.SIGINT)
    process.communicate()
    first, second = json.loads(Path("out/result.json").read_text())["results"]
    assert process.returncode == 130 and "reports" in first and "interrupted" in second["refusal"]
    assert "final/s" in np.load("out/result-1.npz")
    assert os.listdir("cache") and Path("cache").stat().st_mode & 0o077 == 0


def test_check_reads_init(run_cli):
    code, _, err = run_cli("check", ROOT / "examples/ising.isx", "--init", "s=3")
    assert code == 2 and "init s" in err
