"""What each C file calls, read from the object files of the installed build."""

import re
import subprocess
from collections import defaultdict
from fnmatch import fnmatch

import pytest

from command import ROOT

# Groups of files that may call one another in a circle, each with its reason.
ALLOWED_CIRCLES = [
    # The interpreter finds a kernel in the table of operators, and the kernels of operators with a
    # subgraph run that in the interpreter. The fused attentions share code with such a kernel.
    [
        f"src/reference/{name}.c"
        for name in ("interpreter", "operators", "control", "sequence", "*attention")
    ],
    # The locator descends into the bodies of control flow, and locates there.
    ["src/locate/*.c"],
    # A survey covers the bodies of control flow, each by another survey.
    ["src/jobs/check/survey.c", "src/jobs/check/bodies.c"],
]

ISO_C_LIBRARY = (
    "complex ctype errno fenv inttypes locale math setjmp signal stdio stdlib string time"
)

# Our own names, zlib's, PCRE2's and Python's, and calls that the compiler or a macro of the C
# library adds.
PORTABLE_NAMES = re.compile(r"(oxr_|inflate|crc32|pcre2_|Py|_).*|sincosf?|stpcpy|bcmp")


def _output(*line, **settings):
    return subprocess.run(line, check=True, capture_output=True, text=True, **settings).stdout


def _object_files():
    """The source of each object file, in the latest build that includes the binding."""
    bindings = list(ROOT.glob("build/*/_native*.so"))
    if not bindings:
        pytest.skip("the product was not built in this checkout")
    build = max(bindings, key=lambda path: path.stat().st_mtime).parent
    sources = {
        str(path): str(path.relative_to(target).with_suffix(""))
        for target in build.glob("CMakeFiles/*.dir")
        for path in target.rglob("*.c.o")
    }
    return {path: source for path, source in sources.items() if (ROOT / source).exists()}


@pytest.fixture(scope="module")
def symbols():
    """The source that defines each symbol, and the symbols that each source takes from others."""
    sources = _object_files()
    definers, needs = {}, defaultdict(set)
    listing = _output("nm", "--extern-only", "--print-file-name", "--portability", *sources)
    for path, name, kind in re.findall(r"^(.+): (\S+) (\w)", listing, re.MULTILINE):
        if kind == "U":
            needs[sources[path]].add(name)
        else:
            definers[name] = sources[path]
    return definers, needs


def _reachable(callees, start):
    reached, waiting = set(), [start]
    while waiting:
        new = callees.get(waiting.pop(), set()) - reached
        reached |= new
        waiting += new
    return reached


def _is_allowed(circle):
    return any(
        all(any(fnmatch(source, pattern) for pattern in group) for source in circle)
        for group in ALLOWED_CIRCLES
    )


def test_files_do_not_call_one_another_in_a_circle(symbols):
    definers, needs = symbols
    callees = {
        source: {definers[name] for name in names if name in definers}
        for source, names in needs.items()
    }
    reach = {source: _reachable(callees, source) for source in callees}
    circles = {
        tuple(sorted(other for other in reached if source in reach.get(other, ())))
        for source, reached in reach.items()
        if source in reached
    }
    assert circles, "the interpreter's own circle must be found"
    assert not [circle for circle in circles if not _is_allowed(circle)]


def test_only_the_os_layer_calls_more_than_iso_c(symbols):
    """Extensions such as strcasestr are in ISO C's headers, so checking includes misses them."""
    definers, needs = symbols
    program = "".join(f"#include <{name}.h>\n" for name in ISO_C_LIBRARY.split())
    standard = set(re.findall(r"\w+", _output("cc", "-std=c17", "-E", "-P", "-", input=program)))
    extensions = [
        (source, name)
        for source, names in needs.items()
        if not source.startswith("src/os/")
        for name in sorted(names - standard - definers.keys())
        if not PORTABLE_NAMES.fullmatch(name)
    ]
    assert not extensions
