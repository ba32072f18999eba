"""The arguments that the scripts on ONNX models share."""

import argparse
from collections.abc import Collection
from pathlib import Path

DEFAULT_FOLDER = Path(__file__).parents[2] / "build/models"


def parse_with_names(
    parser: argparse.ArgumentParser, names: Collection[str], kind: str = "model"
) -> argparse.Namespace:
    """Adds --folder and a choice of `names`, by default all of them."""
    parser.add_argument("--folder", type=Path, default=DEFAULT_FOLDER, help="where models are kept")
    parser.add_argument(
        "names", nargs="*", metavar=kind.upper(), default=list(names), help=" ".join(names)
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(names):
        parser.error(f"no such {kind}: {', '.join(sorted(unknown))}")
    return arguments
