"""Draws fewbits' rates beside the best peers'."""

from pathlib import Path

from matplotlib import pyplot


def draw_beside_peers(
    titles: list[str], ours: list[float], peers: list[tuple[float, str]], unit: str, path: Path
) -> None:
    """Each peer is a rate and a name. The rate is 0 where there is none."""
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "fewbits"})
    figure, axes = pyplot.subplots(figsize=(8, 5.5), layout="constrained")
    rows = range(len(titles))
    theirs, names = zip(*peers, strict=True)
    ratios = [f"{a / b:.2f}x" if b else "" for a, b in zip(ours, theirs, strict=True)]
    bars = axes.barh([y - 0.2 for y in rows], ours, 0.4, color="#1767b3", label="fewbits")
    axes.bar_label(bars, ratios, padding=3)
    bars = axes.barh([y + 0.2 for y in rows], theirs, 0.4, color="#b9bec6", label="best peer")
    axes.bar_label(bars, names, padding=3, color="#555")
    axes.set_yticks(rows, titles)
    axes.set_xlabel(unit)
    axes.margins(x=0.12, y=0.02)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper right")
    figure.savefig(path, metadata={"Date": None, "Creator": None})
