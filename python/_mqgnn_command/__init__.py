"""The command `mqgnn`. It is apart from the package, which takes a while to import.

The wheel's programs take LibTorch and Arrow from the user's own packages. This finds those without
importing them, and tells launcher/main.cc in two variables, which reach all hosts of a job.
"""

import os
import re
import shlex
import signal
import sys
from importlib.util import find_spec


def _folder_of(package: str) -> str | None:
    spec = find_spec(package)
    return os.path.dirname(spec.origin) if spec and spec.origin else None


_HOME = _folder_of("mqgnn") or ""
PROGRAM = f"{_HOME}/bin/mqgnn"


def _torch_libraries(versions: list[str]) -> list[str]:
    """Raises LookupError, with the remedy, unless the user's PyTorch is one of those."""
    torch, facts = _folder_of("torch"), {}
    if torch and os.path.isfile(f"{torch}/version.py"):
        with open(f"{torch}/version.py", encoding="utf-8") as file:
            facts = dict(re.findall(r"^(\w+).*= '(.*)'$", file.read(), re.MULTILINE))
    found = facts.get("__version__", torch or "none")
    release = re.fullmatch(r"(\d+\.\d+)\.\d+(\+.*)?", found)
    if release and release[1] in versions:
        ours, nvidia = f"{_HOME}/lib/torch-{release[1]}", f"{torch}/../nvidia"
        if facts.get("cuda", "").startswith(("12.", "13.")):
            return [f"{ours}/cuda", f"{torch}/lib", f"{nvidia}/nccl/lib"]
        return [f"{ours}/cpu", f"{torch}/lib"]
    raise LookupError(
        f"this command needs PyTorch {' or '.join(versions)}, and {sys.executable} has {found}; "
        f"run `{shlex.quote(sys.executable)} -m pip install 'torch=={versions[-1]}.*'`"
    )


def environment() -> dict[str, str]:
    """For PROGRAM."""
    ours = ("MQGNN_LIBRARIES", "MQGNN_NO_TORCH")
    variables = {name: value for name, value in os.environ.items() if name not in ours}
    built = os.listdir(f"{_HOME}/lib") if os.path.isdir(f"{_HOME}/lib") else []
    versions = sorted(name.removeprefix("torch-") for name in built if name.startswith("torch-"))
    if not versions:  # Built from source, and linked to the libraries of that build.
        return variables
    folders = [arrow] if (arrow := _folder_of("pyarrow")) else []
    try:
        folders = _torch_libraries(versions) + folders
    except LookupError as problem:
        variables["MQGNN_NO_TORCH"] = str(problem)
    if folders:
        variables["MQGNN_LIBRARIES"] = ":".join(folders)
    return variables


def main() -> int:
    if sys.argv[1:2] == ["encode"]:
        from mqgnn.encode_command import main as encode

        return encode(sys.argv[2:])
    variables = environment()
    # The extra `mpi` puts mpirun there, and the environment need not be activated.
    variables["PATH"] = f"{variables.get('PATH', os.defpath)}:{os.path.dirname(sys.executable)}"
    if sys.argv[1:2] == ["download"]:
        import ssl

        # The wheel's libcurl knows only the certificates of the machine that built it.
        if trusted := ssl.get_default_verify_paths().cafile:
            variables["SSL_CERT_FILE"] = trusted
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execve(PROGRAM, [PROGRAM, *sys.argv[1:]], variables)
