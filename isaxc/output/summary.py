"""Results for a person to read. All text goes in as `Text`, so none of it is taken for markup."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from isaxc.diagnostics import plural, printable
from isaxc.model.objects import Floats, Variable
from isaxc.results import Estimate, Result

MOST_ROWS = 12
MOST_VALUES = 8
BAR_WIDTH = 24


def with_error(value: float, error: float) -> str:
    """Two digits of the error, and the value to match."""
    if not (math.isfinite(error) and error > 0 and math.isfinite(value)):
        return f"{value:.10g}" if error == 0 else f"{value:.6g} ± ?"
    places = 1 - math.floor(math.log10(error))
    if places > 9 or abs(value) >= 1e12:
        return f"{value:.{max(1, min(12, places + math.floor(math.log10(abs(value) or error))))}e} ± {error:.1e}"
    return f"{value:.{max(places, 0)}f} ± {error:.{max(places, 0)}f}"


def show_results(console: Console, name: str, results: Sequence[Result], scanned: Sequence[str]) -> None:
    if not any(result.refusal is None for result in results):
        return
    sites = {sum(variable.size for variable in result.variables.values()) for result in results}
    methods = dict.fromkeys(result.method for result in results)
    facts = [plural(sites.pop(), "site")] if len(sites) == 1 else []
    console.print(
        Text.assemble((printable(name), "bold"), "  ", (" · ".join([*facts, *methods, *_effort(results)]), "dim"))
    )
    for table in [_scan_table(results, scanned)] if scanned else _tables(results[0]):
        console.print(Padding(table, (1, 0, 0, 2), expand=False))
    console.print()
    console.print(_verdict(results), soft_wrap=True)


def _effort(results: Sequence[Result]) -> list[str]:
    runs = {(result.sampling["chains"], result.sampling["sweeps"]) for result in results if result.sampling}
    return (
        [f"{plural(chains, 'chain')} of {plural(sweeps, 'sweep')}" for chains, sweeps in runs] if len(runs) == 1 else []
    )


def _verdict(results: Sequence[Result]) -> Text:
    unsure, first = [result for result in results if not result.converged], results[0]
    if unsure:
        line = Text("NOT CONVERGED" + f" at {len(unsure)} of {len(results)} points" * (len(results) > 1), "bold yellow")
    else:
        line = Text("optimal" if first.best else "exact" if all(r.exact for r in results) else "converged", "green")
    for note in (unsure or results)[0].notes:
        line.append(f"\n  {printable(note)}", "not bold default")
    if ladder := first.tempering:
        rates = f"swap rates {ladder['swap_rates'].min():.2f} to {ladder['swap_rates'].max():.2f}"
        line.append(
            f"\n  {len(ladder['betas'])} rungs, {rates}, {plural(ladder['round_trips'], 'round trip')}",
            "not bold default",
        )
    running, updates = (sum(result.seconds["run"] for result in results), sum(result.updates for result in results))
    rate = f", {_rounded(updates / running)} updates/s" if updates and running else ""
    return line.append(
        f"\ncompiled in {max(r.seconds['compile'] for r in results):.1f} s, ran in {running:.2f} s{rate}", "dim"
    )


def _rounded(count: float) -> str:
    size, word = next(((size, word) for size, word in ((1e9, " billion"), (1e6, " million")) if count >= size), (1, ""))
    return f"{count / size:.3g}{word}" if word else f"{count:,.0f}"


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]], labelled: bool = True) -> Table:
    table = Table(box=None, show_header=any(headings), header_style="dim", pad_edge=False)
    for k, heading in enumerate(headings):
        left = (k == 0 and labelled) or not heading
        table.add_column(
            Text(printable(heading)), justify="left" if left else "right", overflow="fold", style="cyan" if left else ""
        )
    for row in rows:
        table.add_row(*(Text("\n".join(map(printable, cell.split("\n")))) for cell in row))
    return table


def _estimates(result: Result) -> dict[str, Estimate]:
    objective = result.best and Estimate(result.best.objective, 0.0)
    found = {"objective": objective, "log Z": result.log_z, **result.reports, "energy": result.energy}
    return {name: estimate for name, estimate in found.items() if estimate}


def _tables(result: Result) -> Iterator[Table]:
    numbers = {name: e for name, e in _estimates(result).items() if not e.support or np.ndim(e.value) > 1}
    sampled = any(estimate.r_hat is not None for estimate in numbers.values())
    rows = [row for name, estimate in numbers.items() for row in _estimate_rows(name, estimate)]
    yield _table(["", "value", *(["R-hat", "ESS", "τ"] if sampled else [])], rows)
    for name, estimate in result.reports.items():
        if name not in numbers:
            yield _histogram(name, estimate)
    if result.best:
        states = result.best.state.items()
        yield _table(["", ""], [row for name, values in states for row in _state_rows(result.variables[name], values)])
    if not result.reports:
        for name, shares in list(result.marginals.items())[: 4 * MOST_ROWS]:
            yield _marginals(result.variables[name], shares)


def _estimate_rows(name: str, estimate: Estimate) -> Iterator[list[str]]:
    checks = [] if estimate.r_hat is None else [f"{min(estimate.r_hat, 999):.3f}", f"{estimate.ess:,.0f}"]
    checks += [] if estimate.tau is None else [f"{estimate.tau:,.1f}"]
    values, errors = np.asarray(estimate.value), np.asarray(estimate.error)
    for k, at in zip(range(MOST_ROWS), np.ndindex(values.shape), strict=False):
        heading = f"{name}[{', '.join(map(str, at))}]" if at else name
        yield [heading, with_error(float(values[at]), float(errors[at])), *(checks if k == 0 else [])]
    if values.size > MOST_ROWS:
        yield [f"… {values.size - MOST_ROWS:,} more"]


def _histogram(name: str, estimate: Estimate) -> Table:
    support, shares = estimate.support or [], estimate.value
    shown = np.sort(np.argsort(-shares, kind="stable")[: 2 * MOST_ROWS])
    shown = shown[shares[shown] >= 1e-6 * shares.max()]
    rows = [
        [
            _member(support[k]),
            with_error(shares[k], estimate.error[k]) if estimate.error[k] else f"{shares[k]:.6f}",
            "█" * round(BAR_WIDTH * shares[k] / shares.max()),
        ]
        for k in shown
    ]
    rest = [[f"… {len(support) - len(shown):,} more", f"{max(0, 1 - shares[shown].sum()):.2g}"]] * (
        len(support) > len(shown)
    )
    return _table([name, "probability", ""], rows + rest)


def _member(member: str | float) -> str:
    return member if isinstance(member, str) else f"{member:.10g}"


def _state_rows(variable: Variable, values: np.ndarray) -> list[list[str]]:
    """Sites with names one by one, a small grid as a grid, and anything else as its first few values."""
    domain = variable.domain
    is_grid = values.ndim == 2 and max(values.shape) <= 32
    words = [
        _member(domain.members[value] if domain.labelled else value)
        for value in values.ravel()[: values.size if is_grid else 48].tolist()
    ]
    if values.size <= 2 * MOST_ROWS and any(axis and axis.labelled for axis in variable.axis_domains):
        return [[variable.site_name(k), word] for k, word in enumerate(words)]
    if not is_grid:
        return [[variable.name, " ".join(words) + " …" * (values.size > len(words))]]
    rows = np.char.rjust(np.array(words), max(map(len, words))).reshape(values.shape)
    return [[variable.name, "\n".join(" ".join(row) for row in rows)]]


def _marginals(variable: Variable, shares: Floats) -> Table:
    members, shares = variable.domain.members, shares.reshape(variable.size, -1)[:MOST_ROWS]
    shown = np.sort(np.argsort(-shares.max(axis=0), kind="stable")[:MOST_VALUES])
    more = ["…"] * (len(members) > len(shown))
    rows = [[variable.site_name(k), *(f"{share:.4f}" for share in row[shown])] for k, row in enumerate(shares)]
    rest = [[f"… {variable.size - MOST_ROWS:,} more"]] * (variable.size > MOST_ROWS)
    return _table([f"P({variable.name})", *(_member(members[k]) for k in shown), *more], rows + rest)


def _scan_table(results: Sequence[Result], scanned: Sequence[str]) -> Table:
    names = list(
        dict.fromkeys(name for result in results for name, e in _estimates(result).items() if np.ndim(e.value) == 0)
    )
    rows = []
    for result in results:
        estimates = _estimates(result)
        cells = [
            with_error(estimates[name].value, estimates[name].error) if name in estimates else "" for name in names
        ]
        state = "refused" if result.refusal else "" if result.converged else "not converged"
        rows.append([*(f"{result.params[name]:.6g}" for name in scanned), *cells, state])
    return _table([*scanned, *names, ""], rows, labelled=False)
