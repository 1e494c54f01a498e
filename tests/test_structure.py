"""What the layers of `.importlinter` leave open: cycles inside a folder, and private names."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest
from support import ROOT

SOURCE = ROOT / "src"
MODULES = {
    ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in SOURCE.rglob("*.py")
}
TREES = {name: ast.parse(path.read_text("utf-8")) for name, path in MODULES.items()}
# Numba has no public way to give a kernel another cache.
OF_LIBRARIES = {("leastwise.numerics.kernels.compiler", "_cache"), ("leastwise.numerics.kernels.lockstep", "_replace")}


def is_private(name):
    return name.startswith("_") and not name.endswith("_")


def imports(module, tree):
    """Pairs of a module and a name in it, wherever in the file the import stands."""
    package = module if MODULES[module].name == "__init__.py" else module.rpartition(".")[0]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, "") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), package)
            yield from ((origin, alias.name) for alias in node.names)


def foreign_private_names(module, tree):
    """Those imported, and attributes that the module reads from other objects without defining them itself."""
    nodes = list(ast.walk(tree))
    attributes = [node for node in nodes if isinstance(node, ast.Attribute) and is_private(node.attr)]
    defined = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    defined |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    own = [node for node in attributes if ast.unparse(node.value) in ("self", "cls", "super()")]
    defined |= {node.attr for node in own if isinstance(node.ctx, ast.Store)}
    read = {node.attr for node in attributes if node not in own} - defined
    imported = {name for _, name in imports(module, tree) if is_private(name)}
    return {(module, name) for name in read | imported}


def test_no_import_cycle_even_inside_functions():
    def dependencies(module):
        named = (
            f"{origin}.{name}" if f"{origin}.{name}" in MODULES else origin
            for origin, name in imports(module, TREES[module])
        )
        return {name for name in named if name in MODULES}

    order = list(TopologicalSorter({module: dependencies(module) for module in MODULES}).static_order())
    assert order.index("leastwise.numerics.moments") < order.index("leastwise.api.fit")


def test_nothing_reads_the_private_names_of_another_module():
    found = set().union(*(foreign_private_names(module, tree) for module, tree in TREES.items()))
    assert found <= OF_LIBRARIES


@pytest.mark.parametrize("code", ["fit._model", "from .fit import _model"])
def test_a_private_name_would_be_found(code):
    assert foreign_private_names("leastwise.api.race", ast.parse(code)) == {("leastwise.api.race", "_model")}


def questions_of_identity(tree):
    """Places that ask which estimator or state they have: by its name, by its type, or by probing for attributes."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and node.attr == "name" and ast.unparse(node.value).endswith("estimator"):
            yield ast.unparse(node)
        probes = ("isinstance", "type", "getattr", "hasattr", "vars")
        is_probe = isinstance(node, ast.Call) and ast.unparse(node.func) in probes and node.args
        if is_probe and ast.unparse(node.args[0]).endswith(("estimator", "solution.state", "goodness")):
            yield ast.unparse(node)


def test_no_analysis_asks_which_estimator_it_has():
    analyses = (module for module in TREES if module.startswith("leastwise.analyses"))
    found = {(module, text) for module in analyses for text in questions_of_identity(TREES[module])}
    assert not found
    assert list(questions_of_identity(ast.parse("isinstance(model.estimator, Absorbed)")))


def test_no_code_cuts_up_the_text_of_an_error():
    calls = (node for tree in TREES.values() for node in ast.walk(tree) if isinstance(node, ast.Attribute))
    cuts = ("partition", "rpartition", "split", "replace", "startswith", "endswith")
    found = [ast.unparse(node) for node in calls if node.attr in cuts and ast.unparse(node.value) == "str(error)"]
    assert not found
