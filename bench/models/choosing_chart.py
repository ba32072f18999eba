"""Draws KL against size, from the points that choosing.py saved."""

import argparse
import json
from pathlib import Path

from matplotlib import pyplot, ticker

# Who made a model, and the colour, marker and filling of its point.
STYLES = {
    "fewbits": ("#1767b3", "o", False),
    "fewbits --calibrate": ("#1767b3", "o", True),
    "fewbits --calibrate --max-size": ("#0a8a5a", "D", True),
    "llama-quantize": ("#6b7280", "s", False),
    "llama-quantize --imatrix": ("#6b7280", "s", True),
    "llm-compressor, int4": ("#c2571f", "^", True),
}
LARGEST_MB = 125  # The 8-bit types lie far off, and would squeeze the others together.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("points", type=Path)
    parser.add_argument("chart", type=Path)
    arguments = parser.parse_args()
    points = json.loads(arguments.points.read_text(encoding="utf-8"))
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "fewbits"})
    figure, axes = pyplot.subplots(figsize=(8, 5.5), layout="constrained")
    for who, (colour, marker, is_filled) in STYLES.items():
        own = [point[1:] for point in points if point[0] == who and point[2] < LARGEST_MB]
        _, sizes, divergences = zip(*own, strict=True)
        inside = colour if is_filled else "none"
        axes.scatter(sizes, divergences, 36, inside, marker=marker, edgecolors=colour, label=who)
        side = 1 if who.startswith("fewbits") else -1
        for name, size, kl in own:
            place = {"xytext": (7 * side, 0), "textcoords": "offset points", "va": "center"}
            ha = "left" if side > 0 else "right"
            axes.annotate(name, (size, kl), fontsize=8, color=colour, ha=ha, **place)
    axes.set_yscale("log")
    axes.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter(ticker.FormatStrFormatter("%g"))
    axes.yaxis.set_minor_formatter(ticker.NullFormatter())
    axes.set_xlabel("File size, MB (SmolLM2-135M-Instruct is 269 in bfloat16)")
    axes.set_ylabel("KL divergence from the original; lower is better")
    axes.margins(x=0.12)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper center", fontsize=9)
    figure.savefig(arguments.chart, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
