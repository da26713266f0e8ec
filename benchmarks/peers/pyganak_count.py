"""Ganak's exact count of a CNF file that has one clause on each line. The whole process is timed."""

import json
import sys
from pathlib import Path

import pyganak


def main(model: str) -> None:
    counter = pyganak.Counter()
    counter.add_clauses([list(map(int, line.split()[:-1])) for line in Path(model).read_text().splitlines()[1:]])
    print(json.dumps(str(counter.count())))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
