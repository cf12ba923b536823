"""A dry run on a CPU says when bf16 would be faster."""

import pytest

from cgjax.planning.hardware import Hardware


@pytest.mark.parametrize(
    ("model", "speedup", "hinted"), [("transformer-12m", 3, True), ("transformer-12m", 1, False), ("tiny", 3, False)]
)
def test_only_a_large_model_on_a_cpu_with_fast_bf16_gets_the_hint(project, monkeypatch, model, speedup, hinted):
    rates = {"fp32": 1e11, "bf16": speedup * 1e11}
    monkeypatch.setattr(Hardware, "matmul_rate", lambda _, precision: rates[precision])
    said = project.launch("--dry-run", "--set", f"model.name={model}")
    assert ("train.precision=bf16" in said, "3.0 times" in said) == (hinted, hinted)
