"""Runs an image pipeline of DALI on the CPU."""

import numpy as np
from nvidia.dali import fn, pipeline_def

BATCH = 8
images = np.random.default_rng(0).integers(0, 255, (BATCH, 480, 640, 3), dtype=np.uint8)


@pipeline_def(batch_size=BATCH, num_threads=3, device_id=None, seed=1)
def augment():
    batch = fn.external_source(source=lambda: images, layout="HWC")
    batch = fn.resize(batch, resize_x=224, resize_y=224)
    batch = fn.rotate(batch, angle=fn.random.uniform(range=(-10, 10)), keep_size=True)
    return fn.gaussian_blur(batch, sigma=1.5)


pipeline = augment()
pipeline.build()
for _ in range(5):
    pipeline.run()
