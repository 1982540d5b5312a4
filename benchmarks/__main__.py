"""Runs benchmarks, and writes their tables into docs/benchmarks/, between the comments that name them."""

import argparse
import re
import subprocess
import sys
from pathlib import Path

from .measure import DATA

PAGES = sorted((Path(__file__).resolve().parent.parent / "docs" / "benchmarks").glob("*.md"))
NEED_DATA = "counts", "dress"
BLOCK = re.compile(r"(<!-- benchmarks\.([\w. ]+) -->\n).*?(<!-- end -->)", re.DOTALL)


def with_tables(page, name, output):
    """The page's text, with the titles and tables of `output` in the block of `name`."""
    lines, kept = output.splitlines(), []
    for number, line in enumerate(lines):  # Peers print notes of their own, even between rows.
        if line.startswith("|---"):
            kept[-1:] = "", lines[number - 3], "", kept[-1]
        kept += [line] * line.startswith("|")
    tables = "\n".join(kept).strip()
    if not tables:
        raise ValueError(f"benchmarks.{name} printed no table")
    return BLOCK.sub(lambda block: f"{block[1]}{tables}\n{block[3]}" if block[2] == name else block[0], page)


def main():
    pages = {block[2]: page for page in PAGES for block in BLOCK.finditer(page.read_text(encoding="utf-8"))}
    cannot_run = () if DATA.is_dir() else NEED_DATA
    usual = [name for name in pages if not name.startswith(("gpu", *cannot_run))]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default all that need no GPU, of: {', '.join(pages)}")
    names = parser.parse_args().names or usual
    if unknown := set(names) - pages.keys():
        parser.error(f"there is no benchmark {min(unknown)}")
    for name in names:
        command = [sys.executable, "-m", *f"benchmarks.{name}".split()]
        print(output := subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout)
        pages[name].write_text(
            with_tables(pages[name].read_text(encoding="utf-8"), name, output), encoding="utf-8"
        )


if __name__ == "__main__":
    main()
