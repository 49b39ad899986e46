"""Scripts take status 1 from `spkdask verify` to mean an impostor, so no failure may give it."""

import sys

import pytest

from tests.cluster.processes import finish

BROKEN_VERIFY = """
import spkdask.cli

@spkdask.cli.verification.app.command()
def verify():
    raise {error}

spkdask.cli.main()
"""


@pytest.mark.parametrize("error", ["KeyError", "EOFError", "MemoryError"])
def test_an_unexpected_failure_exits_3_with_its_traceback(error):
    status, output = finish(sys.executable, "-c", BROKEN_VERIFY.format(error=error), "verify")
    assert status == 3
    assert "Traceback" in output
    assert error in output


def test_a_closed_pipe_exits_3():
    script = BROKEN_VERIFY.format(error="BrokenPipeError(32, 'Broken pipe')")
    assert finish(sys.executable, "-c", script, "verify") == (3, "")
