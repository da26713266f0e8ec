"""The folder in which compiled code is kept."""

import os
from contextlib import suppress
from pathlib import Path


def cache_folder() -> Path | None:
    """It holds machine code, so it is used only if no one else can write to it."""
    folder = Path(os.environ.get("ISAXC_CACHE") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "isaxc"))
    with suppress(OSError, RuntimeError):
        (folder := folder.expanduser().absolute()).mkdir(0o700, parents=True, exist_ok=True)
        status = folder.stat()
        if os.name != "posix" or (status.st_uid == os.getuid() and not status.st_mode & 0o022):
            return folder
    return None
