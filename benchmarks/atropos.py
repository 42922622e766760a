"""Print the seconds that ANTs Atropos takes on a case. `speed.py` runs this in an environment that has antspyx."""

import sys
import time

import ants
import numpy as np

case = np.load(sys.argv[1])
image, mask = (ants.from_numpy(case[name].astype(np.float32)) for name in ("image", "mask"))
times = []
while sum(times) < 10:
    start = time.perf_counter()
    ants.atropos(a=image, x=mask, i=f"kmeans[{case['count']}]", m="[0.3,1x1x1]", c="[10,0]")
    times.append(time.perf_counter() - start)
print(min(times))
