"""What the peers of the suite `sampling` share. A problem has the arrays of `benchmarks.sampling.Problem`."""

import numpy as np


def site_energy(values: np.ndarray, problem: dict[str, np.ndarray]) -> float:
    """`values` is [chains, sites], and holds positions in the domain."""
    values, table, fields = values.astype(np.int8), problem["table"], problem["fields"]
    ends, sites = values[:, problem["edges"]], np.arange(values.shape[1])
    if table.size:
        tables = np.broadcast_to(table, (ends.shape[1], *table.shape[-2:]))
        terms = tables[np.arange(len(tables)), ends[..., 0], ends[..., 1]]
        alone = fields[sites, values] if fields.size else 0
    else:
        terms = (2 * ends - 1).prod(axis=-1, dtype=np.int8)
        alone = fields * (2 * values - 1) if fields.size else 0
    return float(-terms.mean(axis=0) @ problem["couplings"] / len(sites) - np.mean(alone))
