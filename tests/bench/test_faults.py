"""`bench.faults` kills a launch, and finds what it resumes to unchanged."""

import subprocess
import sys

import pytest

from tests.support.paths import ROOT


@pytest.mark.slow
def test_a_launch_killed_at_random_moments_resumes_to_the_same_bits():
    command = [sys.executable, "-m", "bench.faults", "--kills", "3"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    assert "3 kills (" in done.stdout
