"""Draws the saved figures that have a peer and a target.

python -m benchmarks.chart [--results FILE] [--out docs/performance.svg]
"""

import argparse
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure as Drawing

from benchmarks.figures import RESULTS, Result, load_results, rounded

_OUT = Path(__file__).resolve().parents[1] / "docs/performance.svg"
_REACHED, _MISSED = "#2a6fb0", "#d9822b"


def draw(results: list[Result], out: Path) -> None:
    shown = [(result, figure) for result in results for figure in result.figures if figure.times_less]
    runs = {f"{result.keywords:,} keywords, {result.machine}" for result, _ in shown}
    if len(runs) != 1:
        raise SystemExit(
            f"A chart needs figures from one size and machine, not {sorted(runs)}. Run `make bench`."
        )
    figures = [figure for _, figure in shown]
    rows, ratios = range(len(figures)), [figure.ratio for figure in figures]
    targets = [figure.times_less for figure in figures]

    drawing = Drawing(figsize=(9, 1.4 + 0.5 * len(figures)), layout="constrained")
    axes = drawing.subplots()
    colours = [_REACHED if figure.reached else _MISSED for figure in figures]
    axes.barh(rows, [ratio - 1 for ratio in ratios], left=1, height=0.6, color=colours)
    axes.plot(targets, rows, "k|", markersize=22, markeredgewidth=1.5)
    for row, ratio, target in zip(rows, ratios, targets, strict=True):
        axes.text(max(ratio, target) * 1.12, row, f"{rounded(ratio)}×", va="center", weight="bold")
    labels = [
        f"{each.measure}\n{rounded(each.value)} {each.unit}; {each.beside} {rounded(each.other)} {each.unit}"
        for each in figures
    ]
    axes.set_yticks(rows, labels, fontsize=9)
    axes.set(xscale="log", xlim=(min(*ratios, 1) * 0.9, max(*ratios, *targets) * 3))
    axes.set_xlabel(
        "Times less than the peer (log scale). A tick is the target; orange misses it.", fontsize=9
    )
    axes.xaxis.set_major_formatter("{x:,g}×")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    drawing.suptitle(f"adindex beside OpenSearch and Tantivy: {runs.pop()}")
    # The same figures give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "adindex"}):
        drawing.savefig(out, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, default=RESULTS)
    parser.add_argument("--out", type=Path, default=_OUT)
    options = parser.parse_args()
    if not options.results.exists():
        parser.error(f"there are no figures in {options.results}. Run `make bench` first.")
    draw(list(load_results(options.results).values()), options.out)
