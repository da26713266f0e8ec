"""isaxc as a sampler for dimod's binary quadratic models and polynomials."""

import math
import numbers
import secrets
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from isaxc.api import LoadedModel, loads
from isaxc.applicable import methods_taking, rules_out_exact
from isaxc.diagnostics import InferenceError, UsageError
from isaxc.extras import import_extra
from isaxc.methods import METHODS
from isaxc.model.objects import Floats, Ints
from isaxc.options import read_options
from isaxc.results import Result

if TYPE_CHECKING:
    import dimod
else:
    dimod = import_extra("dimod", "isaxc.dimod")

OPTIONS = ("method", "sweeps", "warmup", "thin", "chains", "seed", "time_limit", "memory_limit", "schedule")
EXACT_SECONDS = 1.0  # what a contraction may be expected to take, unless there is a time limit
EXACT_METHODS = {"infer": ("exact",), "optimize": ("exact", "cut")}
ANNEALED_TERMS = 2e7  # terms times sweeps, for an anneal whose length is not given
FEWEST_SWEEPS, MOST_SWEEPS = 1000, 10_000
ANNEALED_CHAINS, DRAWN_CHAINS = 64, 32

Terms = Mapping[int, tuple[Ints, Floats]]  # for each degree, the sites of each term and its bias


class IsaxcSampler(dimod.Sampler, dimod.PolySampler):  # type: ignore[misc]
    """Finds the lowest energies or, given `beta`, draws with probability proportional to exp(-beta * energy).

    Every method takes `num_reads` (the number of rows, by default 1), `beta`, `num_sweeps` (another name for
    `sweeps`) and the options of isaxc that `parameters` lists. Without a `seed`, each call takes a new one.
    """

    @property
    def parameters(self) -> dict[str, list[str]]:
        return {name: [] for name in ("num_reads", "num_sweeps", "beta", *OPTIONS)} | {"method": ["methods"]}

    @property
    def properties(self) -> dict[str, Any]:
        return {"methods": ("auto", *METHODS)}

    def sample(self, bqm: dimod.BinaryQuadraticModel, **parameters: Any) -> dimod.SampleSet:
        labels = list(bqm.variables)
        linear, (rows, columns, biases), _ = bqm.to_numpy_vectors(labels)
        terms = {1: (np.arange(len(labels))[:, None], linear), 2: (np.column_stack([rows, columns]), biases)}
        return _sample(bqm, labels, terms, **self.remove_unknown_kwargs(**parameters))

    def sample_poly(self, polynomial: dimod.BinaryPolynomial, **parameters: Any) -> dimod.SampleSet:
        labels = sorted(polynomial.variables, key=repr)  # a set's order differs from one process to the next
        site_of = {label: site for site, label in enumerate(labels)}
        by_degree = defaultdict(list)
        for term, bias in polynomial.items():
            by_degree[len(term)].append((sorted(site_of[label] for label in term), bias))
        terms = {
            degree: (np.array([sites for sites, _ in own]), np.array([bias for _, bias in own]))
            for degree, own in sorted(by_degree.items())
            if degree
        }
        return _sample(polynomial, labels, terms, **self.remove_unknown_kwargs(**parameters))


def _sample(
    problem: Any,
    labels: Sequence[Hashable],
    terms: Terms,
    num_reads: int | None = None,
    num_sweeps: int | None = None,
    beta: float | None = None,
    **given: Any,
) -> dimod.SampleSet:
    reads = 1 if num_reads is None else num_reads
    if not isinstance(reads, numbers.Integral) or reads < 1:
        raise UsageError(f"`num_reads` must be a whole number of at least 1, not {reads!r}")
    if num_sweeps is not None and given.get("sweeps") is not None:
        raise UsageError("`num_sweeps` and `sweeps` are the same option", None, "give one of them")
    defaults = {"seed": secrets.randbits(32), "sweeps": num_sweeps}
    options = {name: value for part in (defaults, given) for name, value in part.items() if value is not None}
    read_options(options)
    rows, info = np.zeros((reads, 0)), {"seed": options["seed"]}
    if labels:
        model = _model(len(labels), terms, problem.vartype)
        if beta is None:
            result, rows = _lowest(model, reads, options, sum(len(biases) for _, biases in terms.values()))
            rows = rows[np.argsort(problem.energies((rows, labels)), kind="stable")[np.arange(reads) % len(rows)]]
        else:
            result, rows = _drawn(model.bind(beta=beta), reads, options)
        info |= _info(result)
    samples = rows.astype(np.int8), labels
    return dimod.SampleSet.from_samples(samples, problem.vartype, problem.energies(samples), info)


def _model(count: int, terms: Terms, vartype: dimod.Vartype) -> LoadedModel:
    """The score is minus the energy, without its offset. Labels never enter the text."""
    lines, bindings = [f"{'spin' if vartype is dimod.SPIN else 'bit'} x[{count}]"], dict[str, NDArray[Any]]()
    for degree, (sites, given) in terms.items():
        if not np.isfinite(biases := np.asarray(given, float)).all():
            raise UsageError("a bias is NaN or infinite", None, "give a large finite penalty instead")
        if degree == 1:
            lines.append(f"data linear[{count}] field -linear on x")
            bindings["linear"] = np.bincount(sites[:, 0], biases, count)
        elif (kept := biases != 0).any():
            edges, weights = f"sites{degree}", f"biases{degree}"
            lines.append(f"data {edges}[m{degree}, {degree}]: int data {weights}[m{degree}]")
            lines.append(f"edge -{weights} on x over {edges}")
            bindings |= {edges: sites[kept], weights: biases[kept]}
    return loads("\n".join(lines), **bindings)


def _without_chains(model: LoadedModel, task: str, options: Mapping[str, Any], **more: Any) -> Result | None:
    """By a method without chains if one was asked for, or by an exact one if the method is open and it is quick."""
    method = options.get("method", "auto")
    run: Callable[..., Result] = getattr(model, task)
    if method != "auto":
        return None if methods_taking(task, ["chains"], method) else run(**options, **more)
    for name in () if rules_out_exact(task, read_options(options)) else EXACT_METHODS[task]:
        with suppress(InferenceError):
            limit = {"time_limit": EXACT_SECONDS} if name == "exact" else {}
            return run(**{**limit, **options, "method": name}, **more)
    return None


def _lowest(model: LoadedModel, reads: int, options: Mapping[str, Any], size: int) -> tuple[Result, NDArray[Any]]:
    """One answer, or else the best of each chain of an anneal."""
    if result := _without_chains(model, "optimize", options):
        assert result.best
        return result, result.best.state["x"][None]
    settings = {**options, "chains": max(reads, int(options.get("chains", ANNEALED_CHAINS)))}
    if not {"sweeps", "time_limit"} & options.keys() and not isinstance(read_options(options).schedule, tuple):
        settings["sweeps"] = int(np.clip(ANNEALED_TERMS / max(size, 1), FEWEST_SWEEPS, MOST_SWEEPS))
    result = model.optimize(**settings | {"method": "anneal"} if settings.get("method", "auto") == "auto" else settings)
    best, rows = result.best.state["x"], result.final["x"]
    return result, rows if (rows == best).all(axis=1).any() else np.vstack([best, rows])


def _drawn(model: LoadedModel, reads: int, options: Mapping[str, Any]) -> tuple[Result, NDArray[Any]]:
    """Independent draws, or else draws from many chains, as far apart as the run allows."""
    if result := _without_chains(model, "infer", options, draws=reads):
        return result, result.draws["x"][0]
    chains = max(int(options.get("chains", DRAWN_CHAINS)), math.ceil(reads / options.get("sweeps", reads)))
    method = "sample" if options.get("method", "auto") == "auto" else options["method"]
    result = model.infer(**{**options, "method": method, "chains": chains}, draws=math.ceil(reads / chains))
    return result, np.concatenate(result.draws["x"].swapaxes(0, 1))[-reads:]


def _info(result: Result) -> dict[str, Any]:
    standing = {"optimal": bool(result.best.optimal)} if result.best else {"converged": bool(result.converged)}
    return {"method": result.method, **standing, "seconds": result.seconds}
