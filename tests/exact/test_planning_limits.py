"""Planning keeps to its share of the time limit, and a contraction to the memory limit. Work is counted, not timed."""

import math
import sys
import tracemalloc

import networkx as nx
import numpy as np
import pytest

import isaxc
from isaxc import memory
from isaxc.analysis.exact import orders
from isaxc.analysis.exact.effort import planning
from isaxc.analysis.exact.plan import ExactPlan
from isaxc.analysis.rows import Catalogue, distinct_rows
from isaxc.options import Options
from isaxc.tt import tempered_cross

KNAPSACK = """param m data u[m, 120] = uniform(1, 500, 1) bit x[120] field 1 on x
require sum(floor(u[i, j]) * x[j] for j) <= 7000 for i"""
ICE = """spin h[10, 10] periodic spin v[10, 10] periodic
require h[i, j] - h[i - 1, j] + v[i, j] - v[i, j - 1] == 0 for i, j"""


def plan_of(model, task="infer", **options):
    return model.compilations(task, options)[0]("cpu").plan


@pytest.fixture
def built(monkeypatch):
    """The size of each array that planning keeps, in automata and in cores."""
    sizes, number = [], Catalogue.number
    monkeypatch.setattr(Catalogue, "number", lambda self, *each: sizes.append(each[0].size) or number(self, *each))
    return sizes


def test_only_a_gamble_is_cut_short(built, monkeypatch):
    monkeypatch.setattr("isaxc.analysis.exact.effort.LEAST_SECONDS", 0.8)
    assert not isinstance(plan_of(isaxc.loads(KNAPSACK, m=4), "optimize", time_limit=5), ExactPlan)
    gambled = sum(built)
    built.clear()
    assert isinstance(plan_of(isaxc.loads(KNAPSACK, m=1), "optimize", time_limit=5), ExactPlan)
    assert gambled < sum(built)


def test_bonds_that_are_bound_to_grow_are_refused_early(built, monkeypatch):
    monkeypatch.setattr("isaxc.analysis.exact.elimination.MOST_TRIES", 2)
    monkeypatch.setattr("isaxc.analysis.exact.elimination.MOST_CASES", 1)
    with pytest.raises(isaxc.InferenceError, match="too large for an exact answer"):
        plan_of(isaxc.loads(ICE), method="exact", memory_limit="12G")
    assert max(built) < 2**25


def test_the_search_for_an_order_stops_with_its_allowance():
    graph = {
        site: set(others) for site, others in nx.convert_node_labels_to_integers(nx.grid_graph([40, 40])).adj.items()
    }
    order, _, work = orders.greedy_order(graph, [1.0] * 1600, 0, math.inf, 0.05)
    assert 0 < len(order) < 1600 and work < 0.06
    with planning(60) as outer, planning(1) as inner:
        assert inner is outer and 2 < outer.allowed < 6


@pytest.mark.parametrize(
    ("graph", "treewidth", "least"),
    [
        (nx.balanced_tree(3, 4), 1, 1),
        (nx.cycle_graph(9), 2, 2),
        (nx.complete_graph(7), 6, 6),
        (nx.petersen_graph(), 4, 3),
    ],
)
def test_the_lower_bound_on_the_width(graph, treewidth, least):
    assert least <= orders.least_width({site: set(others) for site, others in graph.adj.items()}, 99) <= treewidth
    assert 1 <= orders.minor_density(np.array(graph.edges).T, len(graph), 99) <= treewidth


def test_a_large_sparse_graph_is_passed_over_in_array_operations(monkeypatch):
    monkeypatch.delattr(orders, "neighbour_sets")
    edges = np.random.default_rng(0).integers(40_000, size=(60_000, 2))
    text = "data E[m, 2]: int bit x[40000] require not (x[E[k, 0]] and x[E[k, 1]]) for k"
    with pytest.raises(isaxc.InferenceError, match="too large for an exact answer"):
        plan_of(isaxc.loads(text, E=edges[edges[:, 0] != edges[:, 1]]), method="exact", time_limit=60)


def test_a_wide_graph_is_not_ordered_at_all(monkeypatch):
    monkeypatch.delattr(orders, "greedy_order")
    edges = np.array(nx.random_regular_graph(20, 600, seed=0).edges)
    assert not isinstance(plan_of(isaxc.loads("data E[m, 2]: int spin s[600] edge 1 on s over E", E=edges)), ExactPlan)


def test_too_many_short_sums_for_automata_are_still_exact():
    text = "bit x[700] require sum(x[i + k] for k in range(11)) <= 1 for i in range(690)"
    counts = [*range(1, 12)]  # of words whose ones are 11 or more apart
    for _ in range(690):
        counts.append(counts[-1] + counts[-11])
    assert isaxc.loads(text).infer(time_limit=10).log_z.value == pytest.approx(math.log(counts[700]), rel=1e-12)


@pytest.mark.parametrize("limit", [24, 100])
def test_terms_that_share_a_table_keep_to_the_memory_limit(limit):
    """Elimination lists the table once for each term, which a train does not."""
    pair = np.random.default_rng(0).normal(size=(40, 40))
    model = isaxc.loads("data P[40, 40] var x[1000] in range(40) bit spare score P[x[t], x[t + 1]] for t", P=pair)
    model.infer(memory_limit=limit * 2**20 + 1)  # so that nothing is imported or compiled below
    tracemalloc.start()
    try:
        result, peak = model.infer(memory_limit=limit * 2**20), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    root = max(np.linalg.eigvals(np.exp(pair)).real)
    expected = math.log(2 * np.linalg.matrix_power(np.exp(pair) / root, 999).sum()) + 999 * math.log(root)
    assert result.log_z.value == pytest.approx(expected, rel=1e-12) and peak < limit * 2**20


def test_cross_stops_on_time_under_a_slow_function(monkeypatch):
    now = [0.0]
    monkeypatch.setattr("time.perf_counter", lambda: now[0])

    def slow(points):
        now[0] += 0.01 * len(points)
        return -((points.sum(axis=1) - 20.0) ** 2)

    with pytest.raises(isaxc.InferenceError, match="the time ran out"):
        tempered_cross(slow, [3] * 30, time_limit=0.5)
    assert 0.5 < now[0] <= 1.2 * 0.5 + 1


def test_a_sampler_refuses_sweeps_that_the_clock_could_not_interrupt():
    model = isaxc.loads("var f[9000] in range(3) score max(f[i] * i for i)")  # evaluated whole for each site
    with pytest.raises(isaxc.InferenceError, match="a single sweep would take"):
        model.infer(method="sample", time_limit=0.1)


def test_an_enumerated_term_counts_every_site_of_every_assignment():
    model = isaxc.loads("data w[20] = normal(0, 1, 1) bit x[20] score -abs(sum(w[i] * x[i] for i))")
    with pytest.raises(isaxc.InferenceError, match="of memory"):
        plan_of(model, method="exact", memory_limit="150M")


@pytest.mark.parametrize("top", [2, 50, 2**40])
def test_distinct_rows_agree_with_numpy(top):
    rows = np.random.default_rng(0).integers(-1, top, (100, 3))[np.arange(300) % 100]
    _, first, kinds = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    assert [part.tolist() for part in distinct_rows(rows.T, 300)] == [first.tolist(), kinds.tolist()]


@pytest.mark.parametrize(
    ("groups", "files", "caps"),
    [
        ("0::/jobs/7", {"jobs/7/memory.max": "max", "jobs/memory.max": "4096"}, [4096]),
        ("0::/", {"memory.max": "512\n"}, [512]),
        ("5:cpu:/a\n4:memory:/docker/ab", {"memory/memory.limit_in_bytes": "99", "a/memory.max": "1"}, [99]),
        ("", {}, []),
    ],
)
def test_caps_of_control_groups(tmp_path, groups, files, caps):
    for name, text in (
        {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {"proc/self/cgroup": groups}
    ).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert list(memory.cgroup_caps(tmp_path)) == caps


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces these")
def test_caps_of_ulimit(monkeypatch):
    import resource

    monkeypatch.setattr(
        resource, "getrlimit", lambda kind: (2**40 if kind == resource.RLIMIT_AS else resource.RLIM_INFINITY,) * 2
    )
    (cap,) = memory.ulimit_caps()
    assert 2**39 < cap < 2**40


def test_a_cap_bounds_the_default_limit_and_a_given_one(monkeypatch):
    monkeypatch.setattr(memory, "enforced", lambda: 1000)
    assert [Options(memory_limit=each).memory for each in (None, 700, 5000)] == [500, 700, 1000]


def test_the_default_limit_needs_no_sysconf(monkeypatch):
    monkeypatch.delattr("os.sysconf", raising=False)
    psutil = type(sys)("psutil")
    psutil.virtual_memory = lambda: type("Memory", (), {"total": 12345})
    monkeypatch.setitem(sys.modules, "psutil", psutil)
    monkeypatch.setattr(sys, "platform", "win32")
    assert (memory.installed.__wrapped__(), memory.enforced.__wrapped__()) == (12345, math.inf)
