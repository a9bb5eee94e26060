"""Models that leave a file for each fit, and misbehave on request."""

import os
import signal
import subprocess
import sys
import textwrap
import time
import uuid
from pathlib import Path

import foldwise
from foldwise import *

PATIENCE = 120
CARS = datasets.mtcars()
FOLDS = vfold_cv(CARS, v=3)
GRID = {"k": [1, 2, 3]}


def mark(log, text):
    Path(log).mkdir(exist_ok=True)
    (Path(log) / f"{os.getpid()} {text} {uuid.uuid4().hex}").touch()


def marks(log):
    """The process and the text of each mark."""
    names = [path.name.split() for path in Path(log).glob("*")]
    return [(int(pid), text) for pid, text, _ in names]


def pids(log):
    return {pid for pid, _ in marks(log)}


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.01)


def misbehave(how):
    if how == "exit":
        os._exit(3)
    if how == "sys.exit":
        sys.exit(4)
    if how == "abort":
        os.abort()
    if how == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if how == "hang":
        time.sleep(10 * PATIENCE)
    if how == "interrupt":
        raise KeyboardInterrupt
    if how == "raise":
        raise ZeroDivisionError("two is too many")


def learn(x, y, k, log=None, trouble=None):
    if log:
        mark(log, k)
    if k == 2:
        misbehave(trouble)
    return y.mean() + k


def repeat(value, x):
    return [value] * x.height


def shifted(log=None, trouble=None, k=None, fit=learn):
    """The mean plus `k`. The candidate with k=2 makes the trouble."""
    model = custom_model(fit, repeat, k=k or tune(1, 9), log=log and str(log), trouble=trouble)
    return recipe("mpg ~ wt") >> model


def start_script(folder, source, *arguments, **options):
    """Run a script as a user would, with these helpers and foldwise's names in scope."""
    script = Path(folder) / "script.py"
    header = "import os, sys\nfrom foldwise import *\nfrom tests.running.models import *\n"
    script.write_text(header + textwrap.dedent(source))
    roots = [str(Path(foldwise.__file__).parents[1]), str(Path(__file__).parents[2])]
    return subprocess.Popen(
        [sys.executable, script, *map(str, arguments)],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(roots)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def run_script(folder, source, *arguments, **options):
    process = start_script(folder, source, *arguments, **options)
    try:
        out, errors = process.communicate(timeout=3 * PATIENCE)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return out.strip()
