"""A seed gives the same jobs and schedule whichever vector code NumPy, BLAS and the C library choose."""

import math
import os
import subprocess
import sys

import numpy as np
import pytest

from gridharvest.simulator import portable
from tests.support.docs import ROOT

pytestmark = pytest.mark.long

AVX_512 = "X86_V4 AVX512_ICL AVX512_SPR"
OLDER_CPUS = {
    "without AVX-512": {"NPY_DISABLE_CPU_FEATURES": AVX_512},
    "without AVX2": {
        "NPY_DISABLE_CPU_FEATURES": f"X86_V3 {AVX_512}",
        "OPENBLAS_CORETYPE": "Nehalem",
        "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX2,-FMA,-AVX512F",
    },
}


def digests(folder, variables):
    command = [sys.executable, "-m", "tests.support.seeded", folder]
    return subprocess.check_output(command, cwd=ROOT, env=os.environ | variables, text=True).splitlines()


@pytest.fixture(scope="module")
def on_this_cpu(tmp_path_factory):
    return digests(tmp_path_factory.mktemp("seeded"), {})


@pytest.mark.parametrize("cpu", OLDER_CPUS)
def test_seeded_results_are_the_same_to_the_bit(on_this_cpu, tmp_path, cpu):
    assert len(on_this_cpu) == 6
    assert digests(tmp_path, OLDER_CPUS[cpu]) == on_this_cpu


def test_powers_and_logarithms_agree_with_the_c_library():
    powers = np.random.default_rng(1).uniform(-60, 60, 2000)
    assert portable.exp2(powers) == pytest.approx([2**power for power in powers], rel=1e-15, abs=0)
    assert portable.exp(powers) == pytest.approx([math.exp(power) for power in powers], rel=1e-13, abs=0)
    values = np.append(2**powers, [1 - 1e-12, 1 + 1e-12])
    assert portable.log2(values) == pytest.approx([math.log2(value) for value in values], rel=2e-15, abs=0)
    assert portable.log(values) == pytest.approx([math.log(value) for value in values], rel=2e-15, abs=0)


def test_powers_of_two_are_exact():
    whole = np.arange(62)
    assert portable.log2(2**whole).tolist() == whole.tolist()
    assert portable.exp2(whole).tolist() == (2**whole).tolist()


def test_interpolation_is_level_beyond_the_known_places():
    assert portable.interpolated([-5, 0, 1, 2, 3, 9], [0, 2, 4], [10, 20, 0]).tolist() == [10, 10, 15, 20, 10, 0]
