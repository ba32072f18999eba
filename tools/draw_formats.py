"""Draws docs/formats.svg from ml_dtypes' values. Needs the environment of `tools/dev bench`."""

from pathlib import Path

import ml_dtypes
import numpy as np
from matplotlib import pyplot

NAMES = ["bfloat16", "float16", "float8_e5m2fnuz", "float8_e5m2", "float8_e4m3fnuz"]
NAMES += ["float8_e4m3fn", "float8_e3m4", "float6_e3m2fn", "float6_e2m3fn", "float4_e2m1fn"]
ORANGE, BLUE = "#e08a1e", "#1767b3"


def main() -> None:
    """A tick for each positive value. Those of 16 bits are too close to tell apart."""
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "fewbits"})
    figure, axes = pyplot.subplots(figsize=(10, 4), layout="constrained")
    for row, name in enumerate(NAMES):
        facts = ml_dtypes.finfo(np.dtype(name))  # type: ignore[no-untyped-call]
        least, normal, largest = (
            np.log2(float(x)) for x in (facts.smallest_subnormal, facts.smallest_normal, facts.max)
        )
        if facts.bits == 16:
            widths = [normal - least, largest - normal]
            axes.barh(row, widths, height=0.6, left=[least, normal], color=[ORANGE, BLUE])
            continue
        codes = np.arange(1, 2 ** (facts.bits - 1), dtype=np.uint8)
        powers = np.log2(codes.view(name).astype(np.float64))
        for chosen, colour, label in (
            (powers < normal, ORANGE, "subnormal"),
            ((powers >= normal) & (powers <= largest), BLUE, "normal"),
        ):
            axes.vlines(
                powers[chosen],
                row - 0.3,
                row + 0.3,
                colour,
                linewidth=0.7,
                label=label if name == NAMES[-1] else "",
            )
    axes.set_yticks(range(len(NAMES)), NAMES)
    axes.set_xticks(
        range(-24, 17, 4), [f"2^{power}" if power else "1" for power in range(-24, 17, 4)]
    )
    axes.set(
        xlim=(-26, 18), xlabel="Each positive value. bfloat16 goes on, from 2^-133 to almost 2^128."
    )
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower left")
    figure.savefig(
        Path(__file__).parents[1] / "docs/formats.svg", metadata={"Date": None, "Creator": None}
    )


if __name__ == "__main__":
    main()
