"""Runs the command, and reads its JSON."""

import json
import os
import subprocess
from pathlib import Path

FEWBITS = os.environ.get("FEWBITS", str(Path(__file__).parents[2] / "build/bin/fewbits"))


def fewbits(*arguments, status=0, **options):
    done = subprocess.run([FEWBITS, *map(str, arguments)], capture_output=True, **options)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert status is None or done.returncode == status, done.stderr
    return done


def report(*arguments, status=0):
    return json.loads(fewbits(*arguments, "--json", status=status).stdout)


def codes(result):
    return [finding["code"] for finding in result["findings"]]


def reasons(result):
    """The weights that were left alone, each with its reason."""
    return {entry["name"]: entry["reason"] for entry in result["left"]}
