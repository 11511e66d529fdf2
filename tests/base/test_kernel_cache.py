"""Which edits recompile a kernel, and where compiled kernels are kept."""

import os
import subprocess
import sys

import pytest

from coilwarden.base import kernel_cache

PART = "from coilwarden.base.kernels import subkernel\nSTEP = 1\n@subkernel\ndef step(x):\n    return x + STEP\n"
WHOLE = """
import sys
import part
from coilwarden.base.kernels import kernel
@kernel
def twice(x):
    return part.step(part.step(x))
print(twice(1), int("numba" in sys.modules))
"""


def start(folder, **settings):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache"), "PYTHONDONTWRITEBYTECODE": "1"} | settings
    return subprocess.Popen([sys.executable, folder / "whole.py"], env=environment, stdout=subprocess.PIPE, text=True)


def result_and_compilations(process):
    """A process imports Numba only to compile."""
    return tuple(map(int, process.communicate()[0].split()))


@pytest.fixture
def program(tmp_path):
    (tmp_path / "whole.py").write_text(WHOLE)
    (tmp_path / "part.py").write_text(PART)
    return tmp_path


@pytest.mark.slow
def test_only_an_edit_that_can_change_a_kernel_recompiles_it(program):
    assert result_and_compilations(start(program)) == (3, 1)
    (program / "part.py").write_text(f"# A comment.\nUNUSED = 5\n{PART}")
    assert result_and_compilations(start(program)) == (3, 0)
    (program / "part.py").write_text(PART.replace("STEP = 1", "STEP = 2"))
    assert result_and_compilations(start(program)) == (5, 1)


@pytest.mark.slow
def test_runs_that_start_together_compile_once(program):
    processes = [start(program) for _ in range(3)]
    assert sorted(map(result_and_compilations, processes)) == [(3, 0), (3, 0), (3, 1)]


@pytest.mark.slow
def test_a_shipped_kernel_serves_another_processor(program, monkeypatch):
    shipped = program / "shipped"
    start(program, NUMBA_CACHE_DIR=str(shipped), NUMBA_CPU_NAME="generic").communicate()
    setting = f"import pathlib, coilwarden.base.kernel_cache as c; c.SHIPPED = pathlib.Path(r'{shipped}', 'kernels')"
    (program / "whole.py").write_text(setting + WHOLE)
    monkeypatch.delenv("NUMBA_CPU_NAME", raising=False)
    assert result_and_compilations(start(program)) == (3, 0)


def test_the_cache_moves_to_the_users_folder_where_the_package_is_read_only(tmp_path, monkeypatch):
    (tmp_path / "__pycache__").touch()  # not even root can make a folder here
    monkeypatch.setattr(kernel_cache, "_PACKAGE", tmp_path)
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user"))
    assert kernel_cache.cache_folder.__wrapped__().is_relative_to(tmp_path / "user")
