import os
import subprocess
import sys

import pytest

CALL = (
    "import numpy as np; from spkdask.frontend.framing import frame_energies; "
    "frame_energies(np.ones(800, 'f'), sample_rate=8000)"
)


@pytest.mark.slow
def test_two_kinds_of_processor_share_no_file_of_the_kernel_cache(tmp_path):
    for processor in ({}, {"NUMBA_CPU_NAME": "generic"}):
        environment = os.environ | processor | {"NUMBA_CACHE_DIR": str(tmp_path)}
        subprocess.run([sys.executable, "-c", CALL], env=environment, check=True)
    assert len(list(tmp_path.rglob("*.nbi"))) == 2
