import os
import subprocess
import sys

PROGRAM = """
import jax
from cgjax.engine import program_cache
program_cache.use()
def double(x): return 2 * x
def triple(x): return 3 * x
print(jax.jit(double)(3), jax.jit(triple)(3))
"""


def test_a_torn_entry_is_a_quiet_miss_and_is_replaced(tmp_path):
    def run():
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path), "JAX_ENABLE_COMPILATION_CACHE": "1"}
        ended = subprocess.run([sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True)
        assert (ended.stdout, "Warning" in ended.stderr) == ("6 9\n", False), ended.stderr

    run()
    (cut,), (empty,) = tmp_path.glob("jit_double-*-cache"), tmp_path.glob("jit_triple-*-cache")
    length = cut.stat().st_size
    cut.write_bytes(cut.read_bytes()[: length // 2])
    empty.write_bytes(b"")
    run()
    assert min(cut.stat().st_size, empty.stat().st_size) > 0.9 * length
