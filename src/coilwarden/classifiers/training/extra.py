"""The libraries that only the `train` extra installs."""

from importlib import import_module
from importlib.util import find_spec

from coilwarden.base.errors import InputError

INSTALL_COMMAND = "pip install '.[train]'"
FOR_TREES = ("xgboost",)
FOR_NETWORKS = ("torch", "onnx")
_TITLES = {"xgboost": "XGBoost", "torch": "PyTorch", "onnx": "ONNX"}


class MissingExtraError(InputError):
    pass


def is_installed() -> bool:
    """Without the seconds that importing them takes."""
    try:
        return all(find_spec(library) for library in (*FOR_TREES, *FOR_NETWORKS))
    except ImportError:
        return False


def require(*libraries: str) -> None:
    """Called before any data is read, so that nobody waits for this error."""
    for library in libraries:
        try:
            import_module(library)
        except ImportError as error:
            if error.name not in (library, None):  # it is there, but broken
                raise
            raise MissingExtraError(
                f"Training needs {_TITLES[library]}, which is not installed. In the clone, run: {INSTALL_COMMAND}"
            ) from None
