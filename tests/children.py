"""The command line as a child process, which cannot outlive or hang its test."""

import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

PATIENCE = 300  # seconds


class Child(subprocess.Popen):
    """Use it in a `with` statement. `before` is Python that runs first."""

    def __init__(self, *arguments, before="", python=None, **more):
        python = python or ("-c", f"{before}\nfrom isaxc.cli import main\nmain()")
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        super().__init__([sys.executable, *python, *map(str, arguments)], text=True, **streams | more)

    def __exit__(self, *error):
        self.kill()
        super().__exit__(*error)

    def communicate(self, input=None, timeout=PATIENCE):
        return super().communicate(input, timeout)

    def ended(self):
        """Its exit code and its messages."""
        messages = self.communicate()[1]
        return self.returncode, messages

    def wait_for(self, file):
        deadline = time.monotonic() + PATIENCE
        while not Path(file).exists():
            assert self.poll() is None, self.ended()
            assert time.monotonic() < deadline, f"{file} did not appear"
            time.sleep(0.02)


@contextmanager
def two_hosts(first=("m.isx",), worker=("m.isx",), before=""):
    with socket.create_server(("127.0.0.1", 0)) as free:
        flags = ["-o", "run", "--coordinator", f"127.0.0.1:{free.getsockname()[1]}", "--processes", 2, "--process-id"]
    with Child(*first, *flags, 0, before=before) as zero, Child(*worker, *flags, 1, before=before) as one:
        yield zero, one
