"""Find lines that say several things at once, which ruff has no rule for.

`python -m scripts.packed_lines [PATH...]` lists them, and a test keeps the list empty.
"""

import ast
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def is_parallel_assignment(node):
    if not isinstance(node, ast.Assign):
        return False
    return isinstance(node.targets[0], ast.Tuple) and isinstance(node.value, ast.Tuple)


def hides_an_assignment(node):
    if not isinstance(node, _COMPREHENSIONS):
        return False
    return any(isinstance(inner, ast.NamedExpr) for inner in ast.walk(node))


def loops_only_sometimes(node):
    """Such as `for pod in pods if wanted else ()`."""
    if not isinstance(node, ast.For | ast.comprehension) or not isinstance(node.iter, ast.IfExp):
        return False
    branches = (node.iter.body, node.iter.orelse)
    return any(isinstance(each, ast.Tuple | ast.List) and not each.elts for each in branches)


def multiplies_by_a_condition(node):
    """Such as `[DRAIN] * (kind == "drain")`."""
    if not (isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult)):
        return False
    is_text = isinstance(node.left, ast.Constant) and isinstance(node.left.value, str)
    is_sequence = is_text or isinstance(node.left, ast.List | ast.Tuple | ast.JoinedStr)
    is_cast = isinstance(node.right, ast.Call) and ast.unparse(node.right.func) in ("bool", "any")
    is_condition = is_cast or isinstance(node.right, ast.Compare | ast.BoolOp | ast.UnaryOp)
    return is_sequence and is_condition


ADVICE = {
    is_parallel_assignment: "Write one assignment a line.",
    hides_an_assignment: "Name the value outside the comprehension.",
    loops_only_sometimes: "Put the condition in an `if` of its own.",
    multiplies_by_a_condition: "Use an `if`, and not a multiplication.",
}


def packed_lines(source):
    """Each one's number, with what to do about it."""
    for node in ast.walk(ast.parse(source)):
        for is_packed, advice in ADVICE.items():
            if is_packed(node):
                yield getattr(node, "iter", node).lineno, advice


def problems(paths=(ROOT / "opskit",)):
    files = [file for path in paths for file in (path.rglob("*.py") if path.is_dir() else [path])]
    return [
        f"{file}:{number}: {advice}"
        for file in sorted(files)
        if not file.stem.endswith("_pb2")
        for number, advice in sorted(packed_lines(file.read_text()))
    ]


if __name__ == "__main__":
    found = problems([Path(name) for name in sys.argv[1:] or ["opskit"]])
    sys.exit("\n".join(found) or None)
