"""The ways in which a stored file is found damaged."""

import polars as pl


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def empty(path):
    path.write_bytes(b"")


def flip(path):
    """In the middle, so that a Parquet file's footer still reads."""
    content = bytearray(path.read_bytes())
    for place in range(len(content) // 4, len(content) // 2):
        content[place] ^= 0xFF
    path.write_bytes(content)


def reshape(path):
    if path.suffix == ".parquet":
        pl.DataFrame({"risk": ["high"]}).write_parquet(path)
    else:
        path.write_text("[1, 2]")


DAMAGES = (truncate, empty, flip, reshape)
