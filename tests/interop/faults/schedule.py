"""Deals the faults out as episodes of one or two, within what the configuration promises."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from random import Random

from faults.history import Fault, HistoryWriter
from faults.injections import INJECTIONS
from faults.plan import REASSIGN, Plan
from faults.stage import Injection, Stage, Target

_OVERLAP_CHANCE = 0.5


def faults_of(plan: Plan) -> list[Injection]:
    if plan.only:
        return [INJECTIONS[name] for name in dict.fromkeys(plan.only) if name != REASSIGN]
    return [one for one in INJECTIONS.values() if plan.is_synced or one.name != "power-loss-all"]


def deal(plan: Plan, random: Random) -> list[list[Injection]]:
    """Episodes in which each of the plan's faults comes once."""
    faults = faults_of(plan)
    deck = random.sample(faults, len(faults))
    episodes = []
    while deck:
        episode = [deck.pop()]
        partners = [other for other in deck if _may_overlap(episode[0], other, plan)]
        if partners and random.random() < _OVERLAP_CHANCE:
            episode.append(partners[-1])
            deck.remove(partners[-1])
        episodes.append(episode)
    return episodes


def _may_overlap(one: Injection, other: Injection, plan: Plan) -> bool:
    if one.target == other.target or one.is_solitary or other.is_solitary:
        return False
    targets, is_lossy = {one.target, other.target}, one.is_lossy or other.is_lossy
    if plan.broker == "kafka":
        # Once its ISR and ELR are empty, Kafka elects the last leader, whatever that has lost.
        # A full disk is a second crash there.
        return Target.CLIENTS in targets or not (is_lossy or Target.DISK in targets)
    # What fills a disk would not outlast its power.
    return not (is_lossy and Target.DISK in targets)


def inject(stage: Stage, history: HistoryWriter) -> None:
    plan = stage.plan
    # Apart from the faults' own choices, so that a seed gives the same episodes on any machine.
    dealer = Random(f"episodes {plan.seed}")
    deadline = time.monotonic() + plan.seconds * plan.pace
    owed = deal(plan, dealer) if plan.only else []
    spare: list[list[Injection]] = []
    while owed or time.monotonic() < deadline:
        spare = spare or deal(plan, dealer)
        if owed or spare:
            _play((owed or spare).pop(0), stage, history)
        stage.hold(0.3, 1.5)


def _play(episode: list[Injection], stage: Stage, history: HistoryWriter) -> None:
    stage.testbed.revive()
    stage.workload.assert_running()
    if any(one.is_lossy or one.is_solitary for one in episode):
        stage.healer.wait_until_whole()
    stage.observer.struck.clear()
    with ExitStack() as first, ExitStack() as second:
        for stack, injection in zip([first, second], episode, strict=False):
            # Partitions are small, so few faults would meet a move by chance.
            stage.mover.move_one()
            stack.enter_context(_recorded(injection, stage, history))
            if not injection.is_solitary:
                stage.hold(0.2, 2.5 if len(episode) == 1 else 1.5)
        if len(episode) > 1:
            stage.random.choice([first, second]).close()
            stage.hold(0, 1)
    if any(one.is_lossy for one in episode):
        stage.healer.wait_until_whole()


@contextmanager
def _recorded(injection: Injection, stage: Stage, history: HistoryWriter) -> Iterator[None]:
    began = time.monotonic_ns()
    controllers = {stage.observer.controller()}
    stage.victims.clear()
    with contextmanager(injection.act)(stage) as detail:
        victims = tuple(stage.victims)
        print(f"{datetime.now(UTC):%T.%f} {injection.name}: {detail}", flush=True)
        yield
    print(f"{datetime.now(UTC):%T.%f} end of {injection.name}", flush=True)
    controllers.add(stage.observer.controller())
    voters = set(stage.testbed.voters)
    ends_quorum = (
        injection.target is Target.PROCESSES and len(voters & {*victims}) > len(voters) / 2
    )
    history.write(
        Fault(
            began=began,
            at=time.monotonic_ns(),
            name=injection.name,
            detail=detail,
            nodes=victims,
            hits_controller=ends_quorum or not controllers.isdisjoint(victims),
            hides_elections=injection.hides_elections,
        )
    )
