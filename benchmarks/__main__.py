"""Run the timed benchmarks, and write their tables into docs/performance.md.

python -m benchmarks [NAME...]
"""

import json
import re
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import Row

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
NAMES = (
    "mixed",
    "hazard",
    "rings",
    "commands",
    "reading",
    "markers",
    "linking",
    "blocks",
    "latent",
    "viewer",
    "editing",
    "first_use",
)
MEASURE = """
import dataclasses, json
from benchmarks.{} import run_benchmark
print(json.dumps([dataclasses.asdict(row) for row in run_benchmark()]))
"""


def format_duration(seconds: float) -> str:
    if seconds >= 1000:
        return f"{seconds / 60:.0f} min"
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def format_ratio(value: float) -> str:
    return f"{value:.0f}×" if value >= 100 else f"{value:.1f}×" if value >= 1 else f"{value:.2g}×"


def format_table(rows: list[Row]) -> str:
    columns = {
        "Task": [row.task for row in rows],
        "Time": [format_duration(row.seconds) for row in rows],
        "Fastest peer": [
            f"{row.peer}, {format_duration(row.peer_seconds)}" if row.peer_seconds else ""
            for row in rows
        ],
        "Ratio": [
            format_ratio(row.peer_seconds / row.seconds) if row.peer_seconds else "" for row in rows
        ],
        "Target": [row.target for row in rows],
        "Note": [row.note for row in rows],
    }
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    lines = [list(columns), ["---"] * len(columns), *zip(*columns.values(), strict=True)]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def main() -> None:
    for name in sys.argv[1:] or NAMES:
        # A process for each, so that one's memory and caches do not affect the next.
        output = subprocess.check_output([sys.executable, "-c", MEASURE.format(name)], text=True)
        text = format_table([Row(**fields) for fields in json.loads(output.splitlines()[-1])])
        print(text, flush=True)
        page = PAGE.read_text("utf-8")
        match = re.search(rf"<!-- {name} -->\n((?:\|.*\n)*)", page)
        assert match, f"{PAGE} has no table marker for {name}"
        PAGE.write_text(page[: match.start(1)] + text + page[match.end(1) :], "utf-8")


if __name__ == "__main__":
    main()
