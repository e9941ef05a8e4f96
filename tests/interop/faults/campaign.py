"""Starts runs from outside their namespaces."""

import subprocess
from pathlib import Path

from faults.isolation import isolated
from faults.plan import Plan
from faults.report import Report

_BEYOND_THE_FAULTS_S = 900


def carry_out(plan: Plan, directory: Path) -> Report:
    """The empty directory gets the history, the nodes' output, and the faults in `output.txt`."""
    plan.write(directory)
    limit_s = (plan.seconds + _BEYOND_THE_FAULTS_S) * plan.pace
    with (directory / "output.txt").open("wb") as output:
        try:
            # In a session of its own, so that Ctrl-C leaves the stopping to us.
            status = subprocess.call(
                isolated("-m", "faults.one_run", str(directory.resolve())),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                timeout=limit_s,
                start_new_session=True,
            )
        except subprocess.TimeoutExpired:
            return Report(failures=[f"the run did not end within {limit_s:g} s"])
    if status != 0:
        return Report(failures=[f"the run exited with {status}; see its output.txt"])
    return Report.read(directory / "report.json")
