"""The command's messages name its own flags."""

import re
from pathlib import Path

from command import fewbits

FLAGS = (Path(__file__).parents[2] / "tools/cli/flags.hpp").read_text()


def test_each_flag_in_advice_exists():
    names = re.findall(r'case control::\w+: return "(.*)";', FLAGS)
    assert len(names) == FLAGS.count("case ") > 0
    helps = {
        command: fewbits(command, "--help").stdout
        for command in ["convert", "inspect", "check", "export", "edit", "run", "compare", "tune"]
    }
    for name in names:
        command = re.match(r"`fewbits (\w+)", name)
        offered = helps[command[1]] if command else " ".join(helps.values())
        assert set(re.findall("--[a-z-]+", name)) <= set(re.findall("--[a-z-]+", offered)), name
