"""How much memory this process can get."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

ASSUMED_INSTALLED = 2**33  # where the system does not say


@cache
def installed() -> int:
    if sys.platform == "win32":
        import psutil

        return int(psutil.virtual_memory().total)
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else ASSUMED_INSTALLED


@cache
def enforced() -> float:
    """The least cap that the system puts on this process. It is read once, so that every point has the same."""
    if sys.platform != "linux":
        return math.inf
    return min([*cgroup_caps(Path("/")), *ulimit_caps()], default=math.inf)


def cgroup_caps(root: Path) -> Iterator[int]:
    """Of the process's own group and those above it. In a container, only the top of that path may be there."""
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"  # versions 1 and 2
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            if (cap := _text(root / "sys/fs/cgroup" / controllers / folder / name).strip()).isdigit():
                yield int(cap)


def ulimit_caps() -> Iterator[int]:
    """What `ulimit -v` and `ulimit -d` leave. They count reserved addresses, of which JAX holds gigabytes."""
    import resource

    used = dict(line.split(":", 1) for line in _text(Path("/proc/self/status")).splitlines())
    for kind, field in (resource.RLIMIT_AS, "VmSize"), (resource.RLIMIT_DATA, "VmData"):
        if (cap := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            yield max(cap - 1024 * int(used.get(field, "0").split()[0]), 0)


def _text(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(errors="replace")
    return ""
