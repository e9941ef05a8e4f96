"""Namespaces in which a run may change links, routes and mounts, and which end with it."""

import os
import socket
import sys
import tempfile
from pathlib import Path
from shutil import which

from harness.processes import run, tied_to_us

_TRIALS = {
    "make network, mount and process namespaces": "true",
    "mount ext4 on a loop device": """
        mount -t tmpfs scratch "$1"; cd "$1"; mkdir disk
        truncate --size 8M image; mkfs.ext4 -q image; mount -o loop image disk
    """,
    "make a tun device": "ip tuntap add mode tun name relay",
    "make veth links and route between them": """
        ip link add left type veth peer name right; ip rule add blackhole
        echo 1 >/proc/sys/net/ipv4/ip_forward
    """,
}
"""Root in a container or a user namespace may lack any of these."""


def obstacle() -> str | None:
    """Why this machine cannot run the campaign, if it cannot."""
    if os.geteuid() != 0:
        return "it needs root, to mount loop devices"
    for device in ("/dev/loop-control", "/dev/net/tun"):
        if not Path(device).exists():
            return f"it needs {device}"
    for program in ("ip", "mkfs.ext4", "mount", "nsenter", "unshare"):
        if which(program) is None:
            return f"it needs {program} on PATH"
    with tempfile.TemporaryDirectory() as directory:
        for need, trial in _TRIALS.items():
            try:
                run(_in_namespaces("sh", "-ec", trial, "sh", directory))
            except AssertionError:
                return f"it needs the right to {need}"
    return None


def isolated(*python_arguments: str) -> list[str]:
    """A Python that is the first process of its namespaces.

    It dies with this process, even by `kill -9`. The kernel then ends all that it has started, and
    with those go its links, its mounts and their loop devices.
    """
    return _in_namespaces(sys.executable, *python_arguments)


def _in_namespaces(*command: str) -> list[str]:
    namespaces = ["--net", "--mount", "--pid", "--mount-proc", "--kill-child"]
    return tied_to_us(["unshare", *namespaces, *command])


def mount_scratch(directory: Path) -> Path:
    """Memory for namespaces and disk images, which only an isolated process may ask for."""
    alone = os.getpid() == 1 and [name for _, name in socket.if_nameindex()] == ["lo"]
    assert alone, "refusing to change links and mounts outside the campaign's own namespaces"
    directory.mkdir(parents=True)
    run(["mount", "-t", "tmpfs", "scratch", str(directory)])
    # Temporary files go there too, by a path that is short enough for a socket.
    os.chdir(directory)
    tempfile.tempdir = "/proc/1/cwd"
    return directory
