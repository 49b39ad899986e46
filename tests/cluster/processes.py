"""Start real processes, wait for what they do, and leave none behind."""

import ipaddress
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

CLUSTER = Path(__file__).parents[2] / "cluster"
SPKDASK = [sys.executable, "-m", "spkdask"]
PATIENCE_SECONDS = 180  # only ever spent when a test fails


class Process:
    """Runs in a process group of its own, as a terminal's job does."""

    def __init__(self, *command, **options):
        self._output = tempfile.TemporaryFile("a+")  # noqa: SIM115
        self._popen = subprocess.Popen(
            [str(part) for part in command],
            stdout=self._output,
            stderr=self._output,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            **options,
        )
        self.pid = self._popen.pid

    def __enter__(self):
        return self

    def __exit__(self, *error):
        if self._popen.poll() is None:
            for process in self.family():
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            self._popen.wait()
        print(self.output)
        self._output.close()

    @property
    def output(self):
        self._output.seek(0)
        return self._output.read()

    def family(self):
        process = psutil.Process(self.pid)
        return [process, *process.children(recursive=True)]

    def wait(self):
        return self._popen.wait(PATIENCE_SECONDS)

    def until(self, condition):
        """Wait for something that this process should bring about before it ends."""
        until(lambda: condition() or self._popen.poll() is not None)
        found = condition()
        assert found, self.output
        return found


def finish(*command, **options):
    """The exit status and the output of a command."""
    with Process(*command, **options) as process:
        return process.wait(), process.output


def until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


def scheduler_address(scheduler):
    return scheduler.until(lambda: re.search(r"Scheduler at: +(\S+)\n", scheduler.output))[1]


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def listening_beyond_loopback(processes):
    listeners = [
        each.laddr.ip
        for process in processes
        for each in process.net_connections()
        if each.status == psutil.CONN_LISTEN
    ]
    assert len(listeners) >= 3, "a scheduler and a worker should be listening"
    return [ip for ip in listeners if not ipaddress.ip_address(ip).is_loopback]


@contextmanager
def holding(*starter, **options):
    """Keep a rig up. Yields a process inside it, and the environment that it gives its command."""
    with Process(*starter, "sh", "-c", "echo READY; exec sleep infinity", **options) as rig:
        rig.until(lambda: "READY" in rig.output)
        holder = until(lambda: _with_command(rig.family(), ["sleep", "infinity"]))
        try:
            yield holder, holder.environ()
        finally:
            holder.terminate()
            rig.wait()


def _with_command(processes, command):
    with suppress(psutil.NoSuchProcess):
        return next((each for each in processes if each.cmdline() == command), None)
    return None
