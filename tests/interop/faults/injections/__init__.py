"""Every fault that makes an episode, by its name on the command line."""

from faults.injections import clients, disks, flipped_bits, links, processes
from faults.stage import Injection, Target

_ALL = [
    Injection("kill", Target.PROCESSES, processes.kill),
    Injection("kill-controller", Target.PROCESSES, processes.kill_controller),
    Injection("kill-majority", Target.PROCESSES, processes.kill_majority),
    Injection("kill-all", Target.PROCESSES, processes.kill_all),
    Injection("silent-death", Target.PROCESSES, processes.silent_death),
    Injection("crash-loop", Target.PROCESSES, processes.crash_loop),
    Injection("rolling-restart", Target.PROCESSES, processes.rolling_restart, is_solitary=True),
    Injection("kill-during-stop", Target.PROCESSES, processes.kill_during_stop),
    Injection("pause", Target.PROCESSES, processes.pause, hides_elections=True),
    Injection("client-pause", Target.CLIENTS, clients.pause),
    Injection("client-kill", Target.CLIENTS, clients.kill),
    Injection("isolate", Target.NETWORK, links.isolate, hides_elections=True),
    Injection("split", Target.NETWORK, links.split, hides_elections=True),
    Injection("bridge", Target.NETWORK, links.bridge, hides_elections=True),
    Injection("one-way", Target.NETWORK, links.one_way, hides_elections=True),
    Injection("delay", Target.NETWORK, links.delay, hides_elections=True),
    Injection("power-loss", Target.PROCESSES, disks.power_loss, is_lossy=True),
    Injection("power-loss-all", Target.PROCESSES, disks.power_loss_all, is_lossy=True),
    Injection("full-disk", Target.DISK, disks.fill, hides_elections=True),
    Injection("wipe", Target.PROCESSES, disks.wipe, is_lossy=True),
    Injection("bit-flip", Target.PROCESSES, flipped_bits.flip, is_lossy=True, is_solitary=True),
]

INJECTIONS = {injection.name: injection for injection in _ALL}
