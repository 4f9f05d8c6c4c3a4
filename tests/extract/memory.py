import threading
from contextlib import contextmanager

import psutil


@contextmanager
def memory_growth():
    """Yields a list that gains, every few milliseconds, the bytes by which this process has grown."""
    process, growth, ended = psutil.Process(), [0], threading.Event()
    before = process.memory_info().rss

    def sample():
        while not ended.wait(0.005):
            growth.append(process.memory_info().rss - before)

    threading.Thread(target=sample, daemon=True).start()
    try:
        yield growth
    finally:
        ended.set()
