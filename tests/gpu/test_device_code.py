"""What nvcc makes of constexpr functions, and the emulation cannot show.

In one of them, it silently turns a host's function or constant into a null pointer, and then drops
the code around that. So std::countr_zero gives 32, and std::binary_search never goes to the middle.
"""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
COMMANDS = ROOT / "build-cuda/compile_commands.json"
FUNCTION = re.compile(r"^\.[^\n]*?(_Z\w+)\($(.*?)^}", re.MULTILINE | re.DOTALL)
CALL = re.compile(r"\{ // callseq.*?\} // callseq", re.DOTALL)

pytestmark = pytest.mark.skipif(not COMMANDS.exists(), reason="needs `scripts/build --cuda`")


def functions_that_use_the_host(source):
    line = next(each for each in json.loads(COMMANDS.read_text()) if each["file"].endswith(".cu"))
    dropped = ("--generate-code", "-lineinfo", "-O")
    words = [each for each in shlex.split(line["command"]) if not each.startswith(dropped)]
    words = [*words[: words.index("-c")], "-arch=compute_75", "-G", "-ptx", source, "-o", "-"]
    functions = FUNCTION.findall(subprocess.check_output(words, text=True))
    assert functions

    def is_null(caller, call):
        if ".callprototype" in call:  # But for a span's assertion, which is off.
            return "St4span" not in caller
        # Only the first argument of std::array's functions is an address.
        place = "0" if "St5array" in call else r"\d" if re.search("_ZSt(3m|5clamp)", call) else None
        return place and re.search(rf"st\.param\.b64\s+\[param{place}(\+0)?\], 0;", call)

    return [
        name for name, body in functions if any(is_null(name, call) for call in CALL.findall(body))
    ]


@pytest.mark.parametrize("source", sorted(ROOT.glob("common/**/*.cu")), ids=lambda file: file.stem)
def test_no_kernel_uses_a_function_or_a_constant_of_the_host(source):
    assert functions_that_use_the_host(source) == []


@pytest.mark.parametrize("value", ["std::countr_zero(x)", "std::min(kMost, x)", "kTable[x]"])
def test_such_a_use_is_found(tmp_path, value):
    (source := tmp_path / "use.cu").write_text(f"""
#include <algorithm>
#include <array>
#include <bit>
inline constexpr unsigned kMost = 7;
inline constexpr std::array kTable = {{1U, 5U}};
constexpr unsigned Of(unsigned x) {{ return {value}; }}
__global__ void Use(unsigned* x) {{ *x = Of(*x); }}
""")
    assert functions_that_use_the_host(source)
