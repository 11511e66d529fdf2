"""Build a folder of wheels from which a sensor installs with no network: bundle.py FOLDER.

The wheels are for this machine's Python version, operating system and processor.
"""

import hashlib
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
TRAINING_ONLY = ("matplotlib", "onnx>", "scikit-learn", "scipy", "threadpoolctl", "torch", "xgboost")
INSTALL = """\
#!/bin/sh
# Check this bundle and install it: install.sh [FOLDER]
set -eu
target=$(realpath -m "${{1:-/opt/coilwarden}}")
cd "$(dirname "$0")"
sha256sum --quiet --check SHA256SUMS
"${{PYTHON:-python{version}}}" -m venv "$target"
"$target/bin/pip" install --quiet --no-index --disable-pip-version-check --find-links wheels coilwarden
echo "Installed $target/bin/coilwarden"
"""


def build(folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()) and not (folder / "SHA256SUMS").exists():
        sys.exit(f"{folder} is not empty, and is no earlier bundle.")
    shutil.rmtree(folder / "wheels", ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        # The same package, but it does not ask for what only training needs.
        shutil.copytree(ROOT / "src", Path(scratch, "src"), ignore=shutil.ignore_patterns("__pycache__"))
        for name in ("README.md", "LICENSE"):
            shutil.copy(ROOT / name, scratch)
        lines = (ROOT / "pyproject.toml").read_text().splitlines(keepends=True)
        kept = (line for line in lines if not line.startswith(tuple(f'    "{name}' for name in TRAINING_ONLY)))
        Path(scratch, "pyproject.toml").write_text("".join(kept))
        pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--disable-pip-version-check", "--no-build-isolation"]
        subprocess.run([*pip, "-c", ROOT / "constraints.txt", "-w", folder / "wheels", scratch], check=True)
    shutil.copy(ROOT / "deploy" / "coilwarden.service", folder)
    shutil.copy(ROOT / "deploy" / "coilwarden.toml", folder)
    (folder / "install.sh").write_text(INSTALL.format(version="{}.{}".format(*sys.version_info)))
    (folder / "install.sh").chmod(0o755)
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path.name != "SHA256SUMS")
    sums = (f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.relative_to(folder)}\n" for path in files)
    (folder / "SHA256SUMS").write_text("".join(sums))
    print(f"{folder}: {len(files)} files, {sum(path.stat().st_size for path in files) >> 20} MB")


if __name__ == "__main__":
    build(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
