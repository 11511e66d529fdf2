"""Build a folder of wheels from which a sensor installs with no network: bundle.py FOLDER.

The wheels are for this machine's Python version, operating system and processor family. Ours carries its compiled
kernels, for any processor of that family.
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).parents[1]
INSTALL = """\
#!/bin/sh
# Check this bundle and install it: install.sh [FOLDER]
set -eu
target=$(realpath -m "${{1:-/opt/coilwarden}}")
cd "$(dirname "$0")"
sha256sum --quiet --check SHA256SUMS
"${{PYTHON:-python{version}}}" -m venv "$target"
"$target/bin/pip" install --quiet --no-index --disable-pip-version-check wheels/*.whl
echo "Installed $target/bin/coilwarden"
"""


def build(folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()) and not (folder / "SHA256SUMS").exists():
        sys.exit(f"{folder} is not empty, and is no earlier bundle.")
    shutil.rmtree(folder / "wheels", ignore_errors=True)
    print("Compiling kernels and fetching wheels.", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(ROOT / "src", Path(scratch, "src"), ignore=shutil.ignore_patterns("__pycache__"))
        for name in ("README.md", "LICENSE"):
            shutil.copy(ROOT / name, scratch)
        project = (ROOT / "pyproject.toml").read_text()
        for name in ("numba", "llvmlite"):  # compiled kernels serve only the versions that made them
            project = re.sub(rf'"{name}>=[^"]*"', f'"{name}=={version(name)}"', project)
        Path(scratch, "pyproject.toml").write_text(project)
        from_source = os.environ | {"PYTHONPATH": str(ROOT / "src")}
        compiled = Path(scratch, "src", "coilwarden", "compiled")
        if subprocess.call([sys.executable, ROOT / "deploy" / "kernels.py", compiled], env=from_source):
            sys.exit("No bundle was built.")
        pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--disable-pip-version-check", "--no-build-isolation"]
        subprocess.run([*pip, "-c", ROOT / "constraints.txt", "-w", folder / "wheels", scratch], check=True)
    for name in ("coilwarden.service", "coilwarden.toml", "wazuh-rules.xml"):
        shutil.copy(ROOT / "deploy" / name, folder)
    (folder / "install.sh").write_text(INSTALL.format(version="{}.{}".format(*sys.version_info)))
    (folder / "install.sh").chmod(0o755)
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path.name != "SHA256SUMS")
    sums = (f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.relative_to(folder)}\n" for path in files)
    (folder / "SHA256SUMS").write_text("".join(sums))
    print(f"{folder}: {len(files)} files, {sum(path.stat().st_size for path in files) >> 20} MB")


if __name__ == "__main__":
    build(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
