"""The count of a compiled program's bytes, on HLO written by hand."""

import subprocess
import sys

import pytest

from bench import traffic
from tests.support.paths import ROOT

HLO = """HloModule small, is_scheduled=true

%add (a: f32[], b: f32[]) -> f32[] {
  %a = f32[] parameter(0)
  %b = f32[] parameter(1)
  ROOT %sum = f32[] add(%a, %b)
}

%row_of (p0: f32[100,8], p1: s32[]) -> (bf16[1,8], pred[1,8]) {
  %p0 = f32[100,8]{1,0} parameter(0)
  %p1 = s32[] parameter(1)
  %row = f32[1,8]{1,0} dynamic-slice(%p0, %p1, %p1), dynamic_slice_sizes={1,8}
  %half = bf16[1,8]{1,0} convert(%row)
  %same = pred[1,8]{1,0} compare(%row, %row), direction=EQ
  ROOT %both = (bf16[1,8]{1,0}, pred[1,8]{1,0}) tuple(%half, %same)
}

%write_row (p0: f32[100,8], p1: bf16[1,8], p2: s32[]) -> f32[100,8] {
  %p0 = f32[100,8]{1,0} parameter(0)
  %p1 = bf16[1,8]{1,0} parameter(1)
  %p2 = s32[] parameter(2)
  %full = f32[1,8]{1,0} convert(%p1)
  ROOT %written = f32[100,8]{1,0} dynamic-update-slice(%p0, %full, %p2, %p2)
}

%slice_and_sum (p0: f32[100,8]) -> f32[8] {
  %p0 = f32[100,8]{1,0} parameter(0)
  %flat = f32[800]{0} bitcast(%p0)
  %first = f32[8]{0} slice(%flat), slice={[0:8]}
  %zero = f32[] constant(0)
  %total = f32[8]{0} reduce(%p0, %zero), dimensions={0}, to_apply=%add
  ROOT %out = f32[8]{0} add(%first, %total)
}

%body (state: (s32[], f32[100,8])) -> (s32[], f32[100,8]) {
  %state = (s32[], f32[100,8]{1,0}) parameter(0)
  %index = s32[] get-tuple-element(%state), index=0
  %table = f32[100,8]{1,0} get-tuple-element(%state), index=1
  %read = (bf16[1,8]{1,0}, pred[1,8]{1,0}) fusion(%table, /*index=1*/%index), kind=kLoop, calls=%row_of
  %half = bf16[1,8]{1,0} get-tuple-element(%read), index=0
  %write = f32[100,8]{1,0} fusion(%table, %half, %index), kind=kLoop, calls=%write_row
  ROOT %next = (s32[], f32[100,8]{1,0}) tuple(%index, %write)
}

ENTRY %main (state: (s32[], f32[100,8]), w: f32[8,2], ids: s32[5,1]) -> f32[100,8] {
  %state = (s32[], f32[100,8]{1,0}) parameter(0)
  %w = f32[8,2]{1,0} parameter(1)
  %ids = s32[5,1]{1,0} parameter(2)
  %loop = (s32[], f32[100,8]{1,0}) while(%state), body=%body, backend_config={"known_trip_count":{"n":"3"}}
  %table = f32[100,8]{1,0} get-tuple-element(%loop), index=1
  %product = (f32[100,2]{1,0}, s8[4096]{0}) custom-call(%table, %w), custom_call_target="__cublas$lt$matmul"
  %whole = f32[8]{0} fusion(%table), kind=kInput, calls=%slice_and_sum, metadata={op_name="jit(f)/add(x)"}
  %rows = f32[5,8]{1,0} gather(%table, %ids), slice_sizes={1,8}
  ROOT %added = f32[100,8]{1,0} scatter(%table, %ids, %rows), to_apply=%add
}
"""


def test_each_kernel_counts_what_it_touches():
    found = {kernel.instruction.name: (kernel.launches, kernel.bytes) for kernel in traffic.kernels(HLO)}
    assert found == {
        "read": (3, 3 * (32 + 4 + 16 + 8)),
        "write": (3, 3 * (16 + 4 + 32)),
        "product": (1, 3200 + 64 + 800),
        "whole": (1, 3200 + 32),
        "rows": (1, 160 + 20 + 160),
        "added": (1, 160 + 20 + 160 + 160),
    }


def test_a_loop_with_no_fixed_trip_count_is_refused():
    with pytest.raises(ValueError, match="no fixed trip count"):
        traffic.kernels(HLO.replace('"known_trip_count":{"n":"3"}', ""))


def test_the_command_says_what_to_install():
    hide_plugin = "import sys; sys.modules['jax_cuda13_plugin'] = None; from bench.compiled import main; main()"
    command = [sys.executable, "-c", hide_plugin, "t5-cogs"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 1
    assert "pip install --no-deps --target FOLDER jax-cuda13-plugin==" in done.stderr
