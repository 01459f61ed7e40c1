"""Disturbs one run at random until it finishes, and keeps count of what was hit in which phase."""

import contextlib
import os
import random
import shutil
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Callable

from harness import DEADLINE, LAUNCH, Run, environment, is_alive, wait_for
from probe import Board, is_nameless, marked_processes, shared_memory, stage_pids

STEADY = ("training", "validation", "checkpoint")  # these come round by themselves
PASSING = ("start-up", "recovery", "shut-down")  # these follow a disturbance, and must be caught then
PHASES = STEADY + PASSING
ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)

# What can be done to a target, and how often.
STAGE_ACTIONS = {"kill": 6, "restart": 3, "hang": 1}
RUN_ACTIONS = {"launcher": {"kill": 1, "signal": 1, "stop": 1}, "everything": {"kill": 1, "signal": 1}}
ACTIONS = ("kill", "hang", "restart", "signal", "stop")

MEAN_CALM_STEPS = 12  # between one disturbance and the next
CHANCE_TO_FOLLOW_UP = 0.85  # to strike again while a passing phase lasts, if that has had too few hits
CHANCE_OF_ROUTINE = 0.3  # to save, suspend, move the folder or sweep /tmp during the calm
CHANCE_TO_OUTWAIT_A_HANG = 0.6  # otherwise the next blow may fall while the stage still hangs
CHANCE_TO_LOSE_THE_MACHINE = 0.4  # between two launches of a run that has a mirror
POLL_SECONDS = 0.001


class Tally:
    """The disturbances of all runs so far. A cell is a target and a phase."""

    def __init__(self, stages: list[str]):
        self.stages = stages
        self.targets = [*stages, *RUN_ACTIONS]
        self.hits = Counter()
        self.actions = Counter()
        self.losses = 0

    def add(self, action: str, target: str, phase: str) -> None:
        self.hits[target, phase] += 1
        self.actions[action] += 1

    def total(self) -> int:
        return self.hits.total()

    def missed(self) -> list:
        cells = [(target, phase) for target in self.targets for phase in PHASES]
        return [cell for cell in cells if not self.hits[cell]] + [a for a in ACTIONS if not self.actions[a]]

    def __str__(self) -> str:
        rows = [("", *PHASES)]
        rows += [(target, *(self.hits[target, phase] for phase in PHASES)) for target in self.targets]
        lines = [f"{name:14}" + "".join(f"{cell:>12}" for cell in cells) for name, *cells in rows]
        actions = ", ".join(f"{action} {self.actions[action]}" for action in ACTIONS)
        return "\n".join([*lines, f"{self.total()} disturbances: {actions}; machines lost: {self.losses}"])


class Launch:
    """One `launch` of the run, from its start to its exit."""

    def __init__(self, run: Run, env: dict, stages: list[str], last_step: int):
        self.run = run
        self.last_step = last_step
        self.env = env
        self.stages = stages
        self.job = run.start(env=env)
        self.board = Board(self.job.pid)
        self.started = False  # all its stages have been seen at work
        self.ending = False  # it has been told to end
        self.killed = False
        self.interrupts = 0
        self.exit_codes = {0}
        self.commands: list[tuple[subprocess.Popen, Callable | None]] = []

    def step(self) -> int:
        return self.board.read("trainer.0").step

    def over(self) -> bool:
        return self.killed or self.job.process.poll() is not None

    def phase(self) -> str:
        rows = {stage: self.board.read(stage) for stage in self.stages}
        leader = rows["trainer.0"]
        finished = leader.step >= self.last_step and leader.phase in ("saving", "ending")
        if self.ending or finished:
            return "shut-down"
        if not all(row.claimed and row.phase not in ("starting", "ending") for row in rows.values()):
            return "recovery" if self.started else "start-up"
        self.started = True
        if rows["checkpointer"].phase == "saving":
            return "checkpoint"
        return "validation" if leader.phase == "validating" else "training"

    def until(self, condition, what: str):
        """Returns the first true value of `condition()`, or None if the launch is over first."""
        deadline = time.monotonic() + DEADLINE
        while not self.over():
            if value := condition():
                return value
            assert time.monotonic() < deadline, f"gave up waiting for {what}: {self.run.status()}"
            time.sleep(POLL_SECONDS)
        return None

    def command(self, name: str, *words, on_success=None) -> None:
        """Does not wait, so that the next blow may fall while the command is being carried out."""
        process = subprocess.Popen(
            [LAUNCH, name, self.run.file, *words],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            env=environment(self.env),
        )
        self.commands.append((process, on_success))

    def collect_commands(self, wait: bool) -> None:
        """A command may be refused or lose its launcher, but it must return and not crash."""
        for entry in [entry for entry in self.commands if wait or entry[0].poll() is not None]:
            self.commands.remove(entry)
            process, on_success = entry
            _, complaint = process.communicate(timeout=DEADLINE)
            assert process.returncode == 0 or (process.returncode in (1, 2) and complaint), process.args
            if process.returncode == 0 and on_success:
                on_success()

    def finish(self) -> bool:
        """Waits for the exit, and says whether the run is complete."""
        code = self.job.wait(expect=None)
        assert code in self.exit_codes, f"exit {code}:\n{self.job.output()}"
        self.collect_commands(wait=True)
        self.board.close()
        complete = code == 0 and self.run.status()["state"] == "finished"
        assert complete or self.ending or self.killed, f"it ended unasked:\n{self.job.output()}"
        return complete


def send(pids, number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


class Monkey:
    """Aims at the cell with the fewest hits, waits for its phase, and strikes."""

    launch: Launch  # the latest
    victims: list[int]  # the processes that `aim` found

    def __init__(self, run: Run, env: dict, tally: Tally, dice: random.Random, last_step: int):
        self.run = run
        self.last_step = last_step
        self.env = env
        self.tally = tally
        self.dice = dice
        self.diary = run.file.with_suffix(".diary")

    def play(self, wants_more) -> None:
        """Launches the run again and again until it is complete, disturbing it while `wants_more()`."""
        while True:
            orphans = self.processes()
            self.launch = Launch(self.run, self.env, self.tally.stages, self.last_step)
            self.note(f"launch, to {self.launch.job.log.name}")
            while wants_more() and not self.launch.over():
                self.take_turn()
                self.launch.collect_commands(wait=False)
            if self.launch.finish():
                break
            if "checkpoint.mirror" in self.run.settings and self.dice.random() < CHANCE_TO_LOSE_THE_MACHINE:
                self.lose_machine()
        assert self.processes() <= orphans, "the last launch has left processes"
        # A launch waits only for those orphans that write, so the others may still be on their way out.
        wait_for(lambda: not self.processes(), "the orphans to end")

    def lose_machine(self) -> None:
        self.note("lose the machine")
        send(self.processes(), signal.SIGKILL)
        wait_for(lambda: not self.processes(), "the orphans to die")
        for folder in (self.run.folder, self.env["MILLRACE_DATA_CACHE"]):
            shutil.rmtree(folder, ignore_errors=True)
        self.tally.losses += 1

    def processes(self) -> set[int]:
        return set(marked_processes("FAULTS", self.env["FAULTS"]))

    def note(self, text: str) -> None:
        with self.diary.open("a") as diary:
            diary.write(f"{time.time():.3f} {text}\n")

    def least_hit(self, phases) -> tuple[str, str]:
        cells = [(target, phase) for target in self.tally.targets for phase in phases]
        self.dice.shuffle(cells)
        return min(cells, key=lambda cell: self.tally.hits[cell])

    def take_turn(self) -> None:
        launch = self.launch
        target, phase = self.least_hit([launch.phase()])
        lags = self.tally.hits[target, phase] <= self.tally.hits[self.least_hit(STEADY)]
        if phase in PASSING and lags and self.dice.random() < CHANCE_TO_FOLLOW_UP:
            self.reach_into(phase)
        else:
            target, phase = self.least_hit(STEADY)
            self.let_train()
        if self.aim(target, phase):
            self.strike(target, phase)

    def reach_into(self, phase: str) -> None:
        """Waits for a time between a millisecond and a tenth of a second, or not at all for a first hit."""
        if self.tally.hits[self.least_hit([phase])]:
            time.sleep(10 ** self.dice.uniform(-3, -1))

    def let_train(self) -> None:
        launch = self.launch
        launch.until(lambda: launch.phase() in STEADY, "the run to recover")
        goal = launch.step() + int(self.dice.expovariate(1 / MEAN_CALM_STEPS))
        if not launch.over() and self.dice.random() < CHANCE_OF_ROUTINE:
            self.dice.choice((self.save, self.save_by_signal, self.suspend, self.move, self.sweep))()
        launch.until(lambda: launch.step() >= goal, f"step {goal}")

    def pids(self, target: str) -> list[int]:
        """Empty if the target is not there. A launcher without stages is not ready for signals yet."""
        launcher = self.launch.job.pid
        stages = stage_pids(launcher)
        if target not in RUN_ACTIONS:
            return [stages[target]] if target in stages else []
        if not stages:
            return []
        return [launcher] if target == "launcher" else [launcher, *stages.values()]

    def aim(self, target: str, phase: str) -> bool:
        """Waits until the target is there in that phase. False if the phase has passed, or the launch."""

        def sight():
            if self.launch.phase() != phase:
                return "missed" if phase in PASSING else None
            self.victims = self.pids(target)
            return self.victims and self.launch.phase() == phase and "aimed"

        return self.launch.until(sight, f"{target} in {phase}") == "aimed"

    def strike(self, target: str, phase: str) -> None:
        """Every cell's first hit is a kill, since only a signal is sure to land within the phase."""
        weights = RUN_ACTIONS.get(target, STAGE_ACTIONS)
        action = "kill"
        if self.tally.hits[target, phase]:
            unused = [name for name in weights if not self.tally.actions[name]]
            if target in RUN_ACTIONS and not self.tally.hits[self.least_hit(["shut-down"])]:
                unused.append("signal")
            action = unused[0] if unused else self.dice.choices(list(weights), list(weights.values()))[0]
        step = self.launch.step()
        getattr(self, action)(target, lambda: self.tally.add(action, target, phase))
        self.note(f"{action} {target} {self.victims} in {phase} at step {step}")

    # The disturbances, named as in ACTIONS. Each calls `count`: a command only once it has been obeyed.

    def kill(self, target: str, count) -> None:
        self.dice.shuffle(self.victims)
        send(self.victims, signal.SIGKILL)
        count()
        if target in RUN_ACTIONS:
            self.launch.killed = True
            self.launch.exit_codes.add(-signal.SIGKILL)
        else:
            self.await_death()

    def hang(self, target: str, count) -> None:
        send(self.victims, signal.SIGSTOP)
        count()
        mappings = shared_memory(self.victims[0])
        assert all(map(is_nameless, mappings)), f"{target} has memory that would outlive it: {mappings}"
        if self.dice.random() < CHANCE_TO_OUTWAIT_A_HANG:
            self.await_death()

    def restart(self, target: str, count) -> None:
        launch = self.launch
        launch.command("restart", target.partition(".")[0], on_success=count)
        command = launch.commands[-1][0]
        launch.until(lambda: command.poll() is not None or not is_alive(self.victims[0]), "a restart")

    def signal(self, _target: str, count) -> None:
        launch = self.launch
        number = self.dice.choice(ENDING_SIGNALS)
        self.dice.shuffle(self.victims)
        send(self.victims, number)
        count()
        launch.interrupts += number == signal.SIGINT
        launch.exit_codes |= {75, 1} if launch.interrupts > 1 else {75}
        launch.ending = True

    def stop(self, _target: str, count) -> None:
        launch = self.launch
        launch.until((self.run.folder / "logs").exists, "the run folder")
        launch.command("stop", on_success=count)
        launch.until(self.has_halted, "the trainer to stop")
        launch.ending = True

    def has_halted(self) -> bool:
        row = self.launch.board.read("trainer.0")
        return not row.claimed or row.phase in ("saving", "ending")

    def await_death(self) -> None:
        self.launch.until(lambda: not is_alive(self.victims[0]), "the end of a stage")

    # What users do to a healthy run. None of it is counted.

    def save(self) -> None:
        self.note("launch save")
        self.launch.command("save")

    def save_by_signal(self) -> None:
        self.note("SIGUSR1")
        send(self.pids("everything"), signal.SIGUSR1)

    def move(self) -> None:
        """Takes the folder away for long enough to see a checkpoint written, with any stage replaced."""
        self.note("move the folder")
        launch, home = self.launch, self.run.folder
        away = home.rename(home.with_name(f"{home.name} elsewhere"))
        send(self.pids(self.dice.choice(self.tally.stages)), signal.SIGKILL)
        goal = launch.step() + self.run.settings["checkpoint.every_steps"]
        launch.until(lambda: launch.step() > goal, f"step {goal}")
        assert not home.exists(), "the run has split"
        away.rename(home)

    def sweep(self) -> None:
        self.note("remove the sockets")
        sockets = (self.run.folder / "run.lock").read_text().partition("\n")[0]
        shutil.rmtree(sockets, ignore_errors=True)

    def suspend(self) -> None:
        self.note("suspend")
        pids = self.pids("everything")
        send(pids, signal.SIGSTOP)
        time.sleep(self.dice.uniform(0, 0.1))
        send(pids, signal.SIGCONT)
