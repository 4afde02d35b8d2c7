"""The kernels as they are compiled for CPUs other than this one."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numba
import pytest
from llvmlite import binding

from shoalwork.kernels.jit import bare_helper
from shoalwork.kernels.simd import load_store, vectors


def has(feature):
    return f"+{feature}" in vectors.target_features().split(",")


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
    assert vectors.target_features() == ""


def test_pack_operations_compile_to_vector_code_for_arm():
    @bare_helper
    def operations(rows, flat, count):
        load_store.prefetch(rows, count, 0)
        a, b = (
            load_store.load8x8_columns(rows, 0, 0, count, count)[1],
            load_store.load8x8_rows(rows, 8, 0, count, count)[2],
        )
        c = vectors.multiply_add(a, b, vectors.square_root(vectors.absolute(load_store.load8(rows, 0, 0, count))))
        load_store.store8(rows, 0, 0, count, vectors.where_nan(a, b, vectors.where_less(a, b, c, a)))
        bits = vectors.lanes_less(vectors.load_from(flat, 0), vectors.mask_splat(flat[0]))
        return vectors.sum_lanes(c) + vectors.bit_count(bits) + vectors.lowest_bit(bits)

    operations.compile((numba.float32[:, :], numba.float32[::1], numba.intp))
    code = operations.inspect_llvm(operations.signatures[0])
    assert "llvm.x86" not in code
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    machine = binding.Target.from_triple("arm64-apple-darwin").create_target_machine(cpu="apple-m1")
    module = binding.parse_assembly(re.sub(r"(?m)^target .*", "", code))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    assert re.search(r"fmla\.2d", machine.emit_assembly(module))
