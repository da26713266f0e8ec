"""A run's folder when the disk fills, a file is damaged, or two runs meet; and users' text in its files."""

import csv
import errno
import json
import os
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from isaxc.cli.folder import new_folder
from isaxc.diagnostics import UsageError
from isaxc.stored import resuming

CHAIN = "param n = 3\nspin s[n]\nedge 0.5 on s over grid\n"
SAMPLED = ("--method", "gibbs", "--sweeps", 8, "--chains", 2)


@pytest.fixture(autouse=True)
def _model():
    Path("m.isx").write_text(CHAIN)


def test_a_full_disk_keeps_the_earlier_points(run_cli, monkeypatch):
    replace, full = os.replace, False

    def filling(source, target):
        nonlocal full
        if full := full or Path(target).name == "result-2.npz":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        replace(source, target)

    monkeypatch.setattr(os, "replace", filling)
    code, _, messages = run_cli("m.isx", "-D", "beta=1,2,3,4", "-o", "out")
    assert code == 2 and "No space left" in messages and "`out" in messages and "Traceback" not in messages
    saved = json.loads(Path("out/result.json").read_text())
    assert not saved["complete"] and [result["params"]["beta"] for result in saved["results"]] == [1, 2]
    assert np.load("out/result-1.npz")["marginals/s"].shape == (3, 2)
    assert not list(Path("out").glob(".*"))


@pytest.mark.parametrize("output", [("-o", "m.isx/out"), ()])
def test_a_folder_that_cannot_be_made(run_cli, output):
    Path("m.out").write_text("mine")
    code, _, messages = run_cli("m.isx", *output)
    assert code == 2 and "give `-o` a folder" in messages
    assert Path("m.out").read_text() == "mine" and Path("m.isx").read_text() == CHAIN


def test_runs_at_once_never_share_a_folder():
    def claim(chosen):
        try:
            return new_folder("m", chosen)
        except UsageError:
            return None

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(claim, [None] * 40))) == 40
        for k in range(20):
            assert list(pool.map(claim, [Path(f"out{k}")] * 8)).count(None) == 7


def test_a_damaged_checkpoint_is_refused_or_unharmed(run_cli):
    run_cli("m.isx", *SAMPLED, "-o", "first")
    path, draw = Path("first/checkpoint-0.npz"), random.Random(0)
    whole, saved = path.read_bytes(), repr(resuming.load(path))
    Path("first/result.json").write_bytes(b"\xff\0")
    assert run_cli("m.isx", *SAMPLED, "--resume", "first")[0] == 0
    refused = 0
    for _ in range(60):
        at = draw.randrange(len(whole))
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << draw.randrange(8)]) + whole[at + 1 :])
        try:
            assert repr(resuming.load(path)) == saved
        except UsageError:
            refused += 1
    assert refused > 30
    path.write_bytes(whole[:500])
    code, _, messages = run_cli("m.isx", *SAMPLED, "--resume", "first")
    assert code == 2 and "is damaged" in messages and path.read_bytes() == whole[:500]


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_no_label_starts_a_formula_in_the_summary(run_cli, delimiter):
    Path("labels.json").write_text(json.dumps(["=1+1", "a;=2", 'b",@c', "d\n-3", "e\t+4", "\x1b[2J"]))
    Path("m.isx").write_text('data names[n]: Name = "labels.json"\nvar f in Name\nreport h = histogram(f)')
    assert run_cli("m.isx", "-o", "out")[0] == 0
    text = Path("out/summary.csv").read_text("utf-8")
    headings, _ = csv.reader(text.splitlines(), delimiter=delimiter)
    assert "\x1b" not in text and all(heading[0].isalpha() for heading in headings)


def test_a_damaged_cache_entry_is_dropped_without_a_word(start_cli, monkeypatch):
    monkeypatch.setenv("ISAXC_CACHE", "cache")

    def run():
        process = start_cli("m.isx", *SAMPLED, "--json")
        output, messages = process.communicate()
        assert process.returncode == 0 and "Warning" not in messages
        return json.loads(output)["results"][0]["marginals"]

    first = run()
    entries = list(Path("cache").iterdir())
    assert entries
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:100])
    assert run() == first
    assert all(entry.stat().st_size > 100 for entry in Path("cache").iterdir())


@pytest.mark.parametrize("command", ["infer", "check", "emit"])
def test_a_terminal_that_lacks_a_letter(start_cli, monkeypatch, command):
    monkeypatch.setenv("PYTHONIOENCODING", "iso8859-5")
    Path("m.isx").write_text("spin σ[2]\nfield 1 on σ", "utf-8")
    process = start_cli(command, "m.isx")
    output, _ = process.communicate()
    assert process.returncode == 0 and ("σ" if command == "emit" else "\\u03c3") in output
