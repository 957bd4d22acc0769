"""Rows of the scoreboard as tables, for the terminal and for the manual."""

import re

from rows import Row


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def title(row: Row) -> str:
    return row.what if row.peer else f"{row.section[0].lower()}{row.section[1:]}: {row.what}"


def cells(row: Row) -> list[str]:
    sides = ["", ""]
    if row.weir is not None and row.theirs is not None:
        sides = [f"{number(row.weir)} {row.unit}", f"{row.peer} {number(row.theirs)}"]
    target = ""
    if row.met is not None:
        target = f"≤ {row.at_most:.3g}" if row.at_least is None else f"≥ {row.at_least:g}"
    # A miss must not round to its target.
    figure = number(row.figure)
    if row.met is False and float(figure.replace(",", "")) in (row.at_most, row.at_least):
        figure = f"{row.figure:.4g}"
    verdict = ", **missed**" if row.met is False else ""
    return [title(row), *sides, figure, target + verdict]


def shown(rows: list[Row]) -> list[Row]:
    """The headlines, and every other row that misses."""
    return [row for row in rows if row.peer or row.met is False]


def table_of(rows: list[Row], aligned: bool = False) -> str:
    table = [["what", "weir", "peer", "figure", "target"], *map(cells, rows)]
    widths = [max(map(len, column)) if aligned else 0 for column in zip(*table, strict=True)]
    table.insert(1, ["-" * max(3, width) for width in widths])
    return "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in table)


def with_tables(page: str, rows: list[Row]) -> str:
    """Fills each pair of marks with the sections that start with one of the first mark's names."""

    def fill(marked: re.Match[str]) -> str:
        names = marked[1].split(" | ")
        chosen = [row for name in names for row in shown(rows) if row.section.startswith(name)]
        return f"<!-- rows: {marked[1]} -->\n{table_of(chosen)}<!-- end -->"

    return re.sub(r"<!-- rows: (.*?) -->\n.*?<!-- end -->", fill, page, flags=re.DOTALL)
