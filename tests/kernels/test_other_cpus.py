"""The kernels as they are compiled for CPUs other than this one."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numba
import pytest
from llvmlite import binding

from shoalwork.kernels import eights, simd
from shoalwork.kernels.jit import bare_helper


def has(feature):
    return f"+{feature}" in simd.target_features().split(",")


@pytest.mark.parametrize(
    ("cpu", "features"),
    [
        pytest.param("haswell", "+avx2,+fma", marks=pytest.mark.skipif(not has("avx2"), reason="needs AVX2")),
        ("generic", ""),  # 128-bit vectors, as on ARM
    ],
)
def test_kernels_equal_numpy(cpu, features):
    env = os.environ | {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    program = Path(__file__).with_name("vector_kernels.py")
    assert subprocess.check_output([sys.executable, program], env=env, text=True).strip() == "64"


def test_a_cpu_that_llvm_cannot_read_has_no_features(monkeypatch):
    def fail():
        raise RuntimeError("failed to get host cpu features.")

    monkeypatch.setattr(binding, "get_host_cpu_features", fail)
    monkeypatch.setattr(numba.config, "CPU_FEATURES", None)
    assert simd.target_features() == ""


def test_pack_operations_compile_to_vector_code_for_arm():
    @bare_helper
    def operations(rows, flat, count):
        eights.prefetch(rows, count, 0)
        a, b = eights.read_columns(rows, 0, 0, count, count)[1], eights.read_rows(rows, 8, 0, count, count)[2]
        c = simd.multiply_add(a, b, simd.square_root(simd.absolute(eights.read(rows, 0, 0, count))))
        eights.write(rows, 0, 0, count, simd.where_nan(a, b, simd.where_less(a, b, c, a)))
        bits = simd.lanes_less(simd.load_from(flat, 0), simd.mask_splat(flat[0]))
        return simd.total(c) + simd.bit_count(bits) + simd.lowest_bit(bits)

    operations.compile((numba.float32[:, :], numba.float32[::1], numba.intp))
    code = operations.inspect_llvm(operations.signatures[0])
    assert "llvm.x86" not in code
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple("arm64-apple-darwin").create_target_machine(cpu="apple-m1")
    module = binding.parse_assembly(re.sub(r"(?m)^target .*", "", code))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    assert re.search(r"fmla\.2d", machine.emit_assembly(module))
