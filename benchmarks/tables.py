"""The first call of one table on a fresh load. Usage: python -m benchmarks.tables NAME PATH"""

import json
import sys
import time

import pandas as pd

import opskit

if __name__ == "__main__":
    load, table = opskit.load, getattr(opskit, sys.argv[1])
    began = time.perf_counter()
    cluster = load(sys.argv[2])
    loaded = time.perf_counter()
    found = table(cluster)
    print(json.dumps([loaded - began, time.perf_counter() - loaded]))
    assert isinstance(found, pd.DataFrame)
    assert len(found)
