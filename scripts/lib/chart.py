"""Prints the first table of performance.md as a bar chart in SVG."""

import re
import sys
from html import escape
from pathlib import Path

WIDTH, LABELS, LONGEST, ROW, TOP = 820, 270, 310, 26, 40


def chart(page: str) -> str:
    table = next(each for each in page.split("\n\n") if each.startswith("|"))
    rows = [re.split(r" ?\| ?", line)[1:-1] for line in table.splitlines()[2:]]
    unit, height = LONGEST / max(float(row[-1]) for row in rows), TOP + ROW * len(rows) + 10
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" fill="#222">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="{LABELS}" y="24" font-weight="bold">Times as fast as the peer</text>',
    ]
    for at, (job, *_, peer, _, ratio) in enumerate(rows):
        y, length = TOP + ROW * at, unit * float(ratio)
        lines += [
            f'<text x="{LABELS - 8}" y="{y + 14}" text-anchor="end">{escape(job)}</text>',
            f'<rect x="{LABELS}" y="{y}" width="{length:.0f}" height="19" fill="#2f6fb3"/>',
            f'<rect x="{LABELS}" y="{y}" width="{unit:.0f}" height="19" fill="#a9b4c0"/>',
            f'<text x="{LABELS + length + 6:.0f}" y="{y + 14}">{ratio} '
            f'<tspan fill="#666">{escape(peer)}</tspan></text>',
        ]
    return "\n".join([*lines, "</svg>"])


if __name__ == "__main__":
    print(chart(Path(sys.argv[1]).read_text()))
