"""A matrix that is written row by row, and that a later job can go on with."""

import fcntl
import io
import json
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from mqgnn.backends import Array
from mqgnn.errors import InputError

VERSION = 1
_RESULT_MARK = b")}"  # As common/base/npy.h describes it.


def is_result(file: Path) -> bool:
    """Whether mqgnn wrote this `.npy` file as a result."""
    if not file.is_file():
        return False
    with file.open("rb") as opened:
        return _RESULT_MARK in opened.read(128).partition(b"shape")[2].partition(b"\n")[0]


class VectorFile:
    """A `.npy` file of float32 in a hidden folder beside `output`, and a note of its whole rows.

    It goes on with rows that were written under the same `settings`. Others are an error, unless
    they may be `replaced`.
    """

    def __init__(
        self, output: Path, shape: tuple[int, int], settings: dict[str, Any], replaced: bool
    ) -> None:
        self.folder = output.absolute().parent / f".{output.absolute().name}.encoding"
        self.path, self._note = self.folder / "vectors.npy", self.folder / "progress.json"
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        self._about = {"format_version": VERSION, "shape": list(shape), "settings": settings}
        self._file = os.fdopen(os.open(self.path, os.O_RDWR | os.O_CREAT, 0o666), "r+b")
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self.rows = self._earlier_rows(replaced)
        except BlockingIOError:
            self.close()
            raise InputError(f"another job is writing {output}") from None
        except InputError:
            self.close()
            raise
        size = os.fstat(self._file.fileno()).st_size
        header = {"descr": "<f4", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(usual := io.BytesIO(), header)
        self._file.write(usual.getvalue().replace(b"), }", _RESULT_MARK + b"  "))
        start = self._file.tell()
        self.rows = min(self.rows, max(0, size - start) // (4 * shape[1]))
        self._write_note()
        self._file.truncate(self._file.seek(start + 4 * shape[1] * self.rows))

    def _earlier_rows(self, replaced: bool) -> int:
        try:
            note = json.loads(self._note.read_bytes())
            options = note["settings"]["options"]  # The first release wrote None for False.
            options[:] = ["False" if each == "None" else each for each in options]
            rows = max(0, int(note.pop("rows")))
        except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError):
            return 0
        if note != self._about and rows > 0 and not replaced:
            raise InputError(
                f"{self.folder} holds {rows:,} vectors of another graph, model, option or release; "
                "repeat that command to finish it, or pass --overwrite"
            )
        return rows if note == self._about else 0

    def _write_note(self) -> None:
        draft = self._note.with_suffix(".partial")
        with draft.open("w") as file:
            json.dump(self._about | {"rows": self.rows}, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._note)

    def append(self, rows: Array) -> None:
        self._file.write(rows.astype("<f4").tobytes())
        self._file.flush()
        os.fsync(self._file.fileno())
        self.rows += len(rows)
        self._write_note()

    def move_to(self, output: Path) -> None:
        """It takes the owner and the permissions of what it replaces."""
        if output.exists():
            shutil.copymode(output, self.path)
            with suppress(PermissionError):
                os.chown(self.path, output.stat().st_uid, output.stat().st_gid)
            if self.path.stat().st_gid != output.stat().st_gid:
                self.path.chmod(self.path.stat().st_mode & ~0o070)
        os.replace(self.path, output)

    def remove(self) -> None:
        for name in ("vectors.npy", "progress.json", "progress.partial", "parts.npy"):
            (self.folder / name).unlink(missing_ok=True)
        self.folder.rmdir()

    def close(self) -> None:
        self._file.close()
