"""Time and peak memory of farthest-first selection from a large pool.

python -m bench.farthest [--pool 1000000] [--count 1000] [--width 32]
"""

import argparse
import resource
import sys
import time

import numpy as np

from cganalysis.geometry.contexts import euclidean
from cganalysis.geometry.cover import nearest
from cganalysis.geometry.traversal import farthest_first, farthest_first_stream

CHUNK = 1 << 16


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--pool", type=int, default=1_000_000)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--width", type=int, default=32)
    options = parser.parse_args()

    random = np.random.default_rng(0)
    print(f"{options.count:,} of {options.pool:,} contexts of {options.width} float32 columns; target 30 s and 1 GB")
    print(f"{'pool':<22}{'form':<8}{'wall s':>8}{'CPU s':>8}{'peak MB':>9}{'radius':>9}")
    # A plane is the hard case: its farthest contexts crowd together, so that a pass settles few of them.
    for dimension, forms in ((options.width, ("exact", "stream")), (2, ("exact",))):
        basis = np.linalg.qr(random.normal(size=(options.width, dimension)))[0].astype(np.float32)
        vectors = random.random((options.pool, dimension), np.float32) @ basis.T
        for form in forms:
            wall, cpu = time.perf_counter(), time.process_time()
            pool = euclidean(vectors)
            if form == "exact":
                selection = farthest_first(pool, options.count)
            else:
                selection, _ = farthest_first_stream(pool.blocks(CHUNK), options.count)
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
            radius = selection.radii[-1] if form == "exact" else nearest(pool, pool[selection.rows]).max()
            print(f"{f'cube of dimension {dimension}':<22}{form:<8}{wall:8.1f}{cpu:8.1f}{peak:9.0f}{radius:9.4f}")
        del pool, vectors


if __name__ == "__main__":
    main()
