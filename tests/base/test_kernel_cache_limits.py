import os

from coilwarden.base import kernel_cache
from coilwarden.base.kernels import kernel


def double(number):
    return 2 * number


def test_compiling_removes_only_kernels_that_were_long_unused(tmp_path, monkeypatch):
    monkeypatch.setattr(kernel_cache, "cache_folder", lambda: tmp_path)
    assert kernel(double)(2) == 4
    (in_use,) = (path for path in tmp_path.iterdir() if path.suffix != ".lock")
    unused, foreign = tmp_path / f"old.kernel-{'0' * 24}", tmp_path / "notes.txt"
    for path in (in_use, unused, foreign):
        path.touch()
        os.utime(path, (0, 0))

    again = kernel(double)
    assert again(2) == 4
    assert again(0.5) == 1.0  # another signature, so it compiles
    assert not unused.exists()
    assert in_use.exists()
    assert foreign.exists()
