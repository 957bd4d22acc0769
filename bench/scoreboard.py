"""scoreboard.py STEM [--publish]: prints the rows on standard input as one table, and writes
STEM.json with all of them and a plot in STEM.png. To publish is to put them in place of the same
sections in results.jsonl, and to make the manual's tables from that."""

import json
import sys
from dataclasses import asdict
from pathlib import Path

from matplotlib.figure import Figure
from rows import RESULTS, Row, read_rows
from tables import shown, table_of, title, with_tables

MANUAL = Path(__file__).parents[1] / "docs" / "performance.md"


def plot(rows: list[Row], file: str) -> None:
    bars = [(title(row), row.margin) for row in reversed(rows) if row.margin]
    figure = Figure(figsize=(10, 1 + 0.26 * len(bars)), layout="constrained")
    axes = figure.subplots()
    for name, margin in bars:
        axes.barh(name, margin - 1, left=1, color="#2b6cb0" if margin >= 1 else "#c53030")
    axes.set_xscale("log")
    axes.set_xticks([0.5, 1, 2, 4, 8], ["0.5", "target", "2", "4", "8"])
    axes.minorticks_off()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.margins(y=0.01)
    axes.set_xlabel("times better than the target")
    figure.savefig(file, dpi=80)


def publish(rows: list[Row]) -> None:
    measured = {row.section for row in rows}
    kept = [row for row in read_rows(RESULTS.read_text()) if row.section not in measured]
    everything = sorted(kept + rows, key=lambda row: row.section)
    RESULTS.write_text("".join(f"{row.as_line()}\n" for row in everything))
    MANUAL.write_text(with_tables(MANUAL.read_text(), everything))


def main() -> None:
    # A section that runs again on the stand-in replaces its rows.
    rows = list({(row.section, row.what): row for row in read_rows(sys.stdin.read())}.values())
    with_verdicts = [asdict(row) | {"met": row.met} for row in rows]
    Path(f"{sys.argv[1]}.json").write_text(json.dumps({"rows": with_verdicts}, indent=2) + "\n")
    print(table_of(shown(rows), aligned=True), end="")
    plot(shown(rows), f"{sys.argv[1]}.png")
    if "--publish" in sys.argv[2:]:
        publish(rows)


if __name__ == "__main__":
    main()
