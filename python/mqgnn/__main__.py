"""The command `mqgnn`, as the package installs it."""

import os
import sys

from mqgnn import ranks
from mqgnn.errors import Error, InputError
from mqgnn.programs import PROGRAM


def main() -> int:
    if sys.argv[1:2] != ["encode"]:
        os.execv(PROGRAM, [PROGRAM, *sys.argv[1:]])
    from mqgnn.encode_command import run

    try:
        run(sys.argv[2:])
    except Error as error:
        message = f"error: {error.original or error}\n"
        return ranks.fail(message, 2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
