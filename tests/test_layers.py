import ast

import pytest

from tests.conftest import ROOT

PACKAGE = ROOT / "src/catmodels"
LAYERS = """
    __main__ __init__ testing cli studies report plots inference analysis observations io fitting models
    scaling rotation search similarity memory_kernels trial_sequences training population design parameters
    validation _core messages exceptions
""".split()  # noqa: SIM905


def iter_imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = (f"{prefix}{alias.name}".split(".") for alias in node.names)
            yield from ((*parts, "__init__")[1] for parts in names if parts[0] == "catmodels")


@pytest.mark.parametrize(
    "layer", sorted({path.relative_to(PACKAGE).with_suffix("").parts[0] for path in PACKAGE.rglob("*.py")})
)
def test_layer_imports_only_lower_layers(layer):
    paths = [*PACKAGE.glob(f"{layer}.py"), *PACKAGE.glob(f"{layer}/**/*.py")]
    assert paths
    for path in paths:
        assert set(iter_imported_layers(path)) <= set(LAYERS[LAYERS.index(layer) :]), path
