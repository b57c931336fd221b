"""Report each function whose name does not start with a verb from verbs.txt, followed by a noun.

Usage: check_names.py [PATH...]. The default paths are src, tests, benchmarks and scripts.
The exit status is 1 if any name is reported.
"""

import ast
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
DEFAULT_PATHS = ("src", "tests", "benchmarks", "scripts")
CONVENTIONAL_PREFIXES = {"with", "without", "from", "to", "on", "is", "has", "test", "pytest"}
"""Copies, constructors, conversions, event handlers, predicates, tests and pytest's hooks."""
EXEMPT_DECORATORS = {"property", "cached_property", "setter", "fixture", "override"}
"""Properties and fixtures are nouns, and an override takes its name from its base class."""
PUBLIC_METHODS = {"sentences", "methods", "info", "missing_partners", "coassignment"}
"""Documented members of the public classes, which keep their names."""


def read_verbs() -> set[str]:
    """Return the words of verbs.txt, without its comments."""
    text = Path(__file__).with_name("verbs.txt").read_text("utf-8")
    return set(re.sub("#.*", "", text).split())


def read_public_names() -> set[str]:
    """Return the names that the package exports."""
    stub = (ROOT / "src/napari_cellfate/__init__.pyi").read_text("utf-8")
    return set(re.findall(r" as (\w+)", stub))


def is_exempt(function: ast.FunctionDef | ast.AsyncFunctionDef, is_method: bool) -> bool:
    """Return whether a convention of Python, pytest, Qt or the public API fixes the name."""
    name = function.name
    decorators = {ast.unparse(d).split("(")[0].split(".")[-1] for d in function.decorator_list}
    is_qt_override = is_method and re.fullmatch("[a-z]+([A-Z][a-z]*)+", name)
    return bool(
        name in ("main", "jit")  # The entry point, and the decorator that is named as in numba.
        or re.fullmatch(r"__\w+__", name)
        or name.lstrip("_").split("_")[0] in CONVENTIONAL_PREFIXES
        or decorators & EXEMPT_DECORATORS
        or is_qt_override
        or (is_method and name in PUBLIC_METHODS)
    )


def find_problems(path: Path, verbs: set[str], public_names: set[str]) -> Iterator[str]:
    """Yield one message for each badly named function in the Python file `path`."""
    for scope in ast.walk(ast.parse(path.read_bytes())):
        is_method = isinstance(scope, ast.ClassDef)
        for node in ast.iter_child_nodes(scope):
            if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                continue
            is_exported = isinstance(scope, ast.Module) and "src" in path.parts
            if is_exempt(node, is_method) or (is_exported and node.name in public_names):
                continue
            verb, *nouns = node.name.strip("_").split("_")
            if verb not in verbs:
                yield f"{path}:{node.lineno}: {node.name} does not start with a verb"
            elif not nouns and not is_method:  # The instance is a method's noun: `task.cancel()`.
                yield f"{path}:{node.lineno}: {node.name} has no noun"


def main(arguments: list[str]) -> int:
    """Print the problems in the files and directories that `arguments` name."""
    paths = [Path(argument) for argument in arguments] or [ROOT / name for name in DEFAULT_PATHS]
    files = [file for path in paths for file in (path.rglob("*.py") if path.is_dir() else [path])]
    verbs, public_names = read_verbs(), read_public_names()
    problems = [line for file in sorted(files) for line in find_problems(file, verbs, public_names)]
    print(*problems, f"{len(problems)} badly named functions in {len(files)} files", sep="\n")
    return int(bool(problems))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
