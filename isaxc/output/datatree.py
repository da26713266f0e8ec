"""A result as an `xarray.DataTree`, laid out as ArviZ expects."""

from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import xarray
from numpy.typing import NDArray

from isaxc.model.objects import Domain
from isaxc.output.rows import support_domain
from isaxc.results import Estimate, Result, members_of

SAMPLE_DIMS = ("chain", "draw")


def datatree(result: Result) -> xarray.DataTree:
    arrays = _Labelled(result)
    best = result.best.state if result.best else {}
    groups = {
        "posterior": arrays.values(result.draws, SAMPLE_DIMS),
        "sample_stats": arrays.sample_stats(),
        "trace": arrays.trace(),
        "marginals": arrays.marginals(result.marginals),
        "marginal_errors": arrays.marginals(result.marginal_errors),
        "unconverged_marginals": arrays.marginals(result.unconverged_marginals),
        "failed_sites": {
            name: arrays.array(name, failed.astype(np.int8), (), result.site_axes(name))
            for name, failed in result.failed_sites.items()
        },
        "reports": arrays.estimates("value"),
        "report_errors": arrays.estimates("error"),
        "best": arrays.values(best, ()),
        "top": arrays.top(),
        "final": arrays.values(result.final, ("chain",)),
        "learned": {name: arrays.array(name, values, (), ()) for name, values in result.learned.items()},
        "by_sample": {name: xarray.DataArray(own, dims="each_sample") for name, own in result.by_sample.items()},
        "density_of_states": {
            name: xarray.DataArray(values, {"energy": result.density_of_states["energy"]}, ["energy"])
            for name, values in result.density_of_states.items()
            if name != "energy"
        },
        "progress": arrays.progress(),
        "schedule": {name: arrays.array(name, values, arrays.timed, ()) for name, values in result.schedule.items()},
        "constant_data": {name: xarray.DataArray(value) for name, value in result.params.items()},
    }
    # NetCDF has no truth values.
    attrs = {"method": result.method, "exact": int(result.exact), "converged": int(result.converged)}
    attrs |= {"approximate": 1} if result.approximate else {}
    attrs |= {"optimal": int(np.all(result.best.optimal))} if result.best else {}
    attrs |= {"inference_library": "isaxc", "inference_library_version": version("isaxc")}
    datasets = {
        group: xarray.Dataset({arrays.renamed(name): array for name, array in named.items()}, attrs=attrs)
        for group, named in groups.items()
        if named
    }
    return xarray.DataTree.from_dict({"/": xarray.Dataset(attrs=attrs), **datasets})


class _Labelled:
    """Names the axes of a result's arrays. Two axes share a name only if they have the same places."""

    def __init__(self, result: Result) -> None:
        self.result = result
        self.leading = ("example",) if result.examples else ()
        self.timed = () if result.times is None else ("time",)
        self.own_dims = {*SAMPLE_DIMS, *self.leading, *self.timed}
        self.places: dict[str, Sequence[Any]] = {}
        self.taken = {*result.variables, *result.reports, *result.learned, *self.own_dims}

    def renamed(self, name: str) -> str:
        """An array cannot have the name of an axis."""
        return _unused(name, self.taken) if name in self.own_dims else name

    def values(self, group: Mapping[str, NDArray[Any]], first: tuple[str, ...]) -> dict[str, xarray.DataArray]:
        found = {}
        for name, values in group.items():
            variable = self.result.variables.get(name)
            array = self.array(name, values, (*self.leading, *first), self.result.site_axes(name) if variable else ())
            if variable and variable.domain.labelled:
                array.attrs["labels"] = list(variable.domain.members)
            found[name] = array.transpose(*first, ...)
        return found

    def top(self) -> dict[str, xarray.DataArray]:
        if not (top := self.result.top):
            return {}
        rank, name, axis = _unused("rank", self.taken), _unused("objective", self.taken), len(self.leading)
        found = self.values({n: np.stack([each.state[n] for each in top], axis) for n in top[0].state}, (rank,))
        return found | {name: self.array(name, [each.objective for each in top], (rank, *self.leading), ())}

    def marginals(self, group: Mapping[str, NDArray[Any]]) -> dict[str, xarray.DataArray]:
        found = {}
        for name, shares in group.items():
            domain = self.result.variables[name].domain
            axes = (*self.result.site_axes(name), Domain(domain.members, domain.name or f"{name}_value"))
            found[name] = self.array(name, shares, self.leading, axes)
        return found

    def estimates(self, part: str) -> dict[str, xarray.DataArray]:
        result, found, leading = self.result, {}, (*self.leading, *self.timed)
        objective = result.best and Estimate.exactly(np.asarray(result.best.objective, float))
        bound = result.best and result.best.bound is not None and Estimate.exactly(np.asarray(result.best.bound, float))
        for name, own in {
            "objective": objective,
            "bound": bound,
            "log_z": result.log_z,
            "energy": result.energy,
        }.items():
            if own:
                found[_unused(name, set(result.reports))] = self.array(name, getattr(own, part), leading, ())
        for name, estimate in result.reports.items():
            counted = [support_domain(estimate.support, f"{name}_value")] if estimate.support else []
            found[name] = self.array(name, getattr(estimate, part), leading, (*result.axes_of(name), *counted))
        return found

    def sample_stats(self) -> dict[str, xarray.DataArray]:
        energy = self.result.trace.get("draw_energy")
        return {} if energy is None else {"energy": self.array("energy", energy, SAMPLE_DIMS, ())}

    def trace(self) -> dict[str, xarray.DataArray]:
        """The energy is measured more often than draws are kept, so it has an axis of its own."""
        trace = self.result.trace
        if "energy" not in trace or "sweep" not in trace:
            return {}
        series = {"energy": trace["energy"]} | {_unused(n, {"sweep"}): own for n, own in self.result.traced.items()}
        return {
            name: self.array(name, own, ("chain", "sweep"), ()).assign_coords(sweep=trace["sweep"])
            for name, own in series.items()
        }

    def progress(self) -> dict[str, xarray.DataArray]:
        """The improvements of an anneal, or the steps of a fit."""
        trace = self.result.trace
        curves = {name: curve for name, curve in trace.items() if name in ("seconds", "objective", "log_probability")}
        found = {name: xarray.DataArray(c, {"step": 1 + np.arange(len(c))}, ["step"]) for name, c in curves.items()}
        if "estimated_after" in trace:  # and drawn in straight lines between those steps
            found["estimated"] = found["log_probability"].step.isin(trace["estimated_after"]).astype(int)
        return found

    def array(self, name: str, values: Any, first: Sequence[str], axes: Sequence[Domain | None]) -> xarray.DataArray:
        shape = np.shape(values)
        coords: dict[str, Sequence[Any]] = {dim: range(size) for dim, size in zip(first, shape, strict=False)}
        coords |= {dim: np.asarray(self.result.times).tolist() for dim in self.timed if dim in coords}
        for k, size in enumerate(shape[len(first) :]):
            axis = axes[k] if axes else None
            places = members_of(axis) if axis else range(size)
            dim = axis.name if axis and axis.name else f"{name}_dim_{k}"
            dim = f"{dim}_{k}" if dim in coords else dim
            while dim in self.taken or dim in coords or self.places.setdefault(dim, places) != places:
                dim += "_"
            coords[dim] = places
        return xarray.DataArray(values, coords, list(coords))


def _unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    return name
