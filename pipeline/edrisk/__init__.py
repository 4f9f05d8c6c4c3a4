"""Nightly risk of sudden death for emergency-department patients."""

import os

# OpenMP's idle threads spin for milliseconds by default, which takes cores from other runs on the same worker.
os.environ.setdefault("GOMP_SPINCOUNT", "20000")
