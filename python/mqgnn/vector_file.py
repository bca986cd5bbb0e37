"""A matrix that is written row by row, and that a later job can go on with."""

import fcntl
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from mqgnn.backends import Array
from mqgnn.errors import InputError

VERSION = 1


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
        self.folder.mkdir(parents=True, exist_ok=True)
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
        np.lib.format.write_array_header_1_0(self._file, header)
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

    def remove(self) -> None:
        for name in ("vectors.npy", "progress.json", "progress.partial", "parts.npy"):
            (self.folder / name).unlink(missing_ok=True)
        self.folder.rmdir()

    def close(self) -> None:
        self._file.close()
