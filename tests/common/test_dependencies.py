"""The package declares what it imports, and imports what it declares."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[2]
# Only their data is used: the zone database, and the script of the plots.
USED_WITHOUT_AN_IMPORT = {"tzdata", "plotly"}
# The requirement dask[distributed] brings it.
PART_OF = {"distributed": "dask"}


def normalized(requirement):
    name = re.match(r"[\w.-]+", requirement)[0]
    return re.sub(r"[_.]", "-", name).lower()


def declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lists = [project["dependencies"], *project["optional-dependencies"].values()]
    return {normalized(requirement) for requirements in lists for requirement in requirements}


def imported():
    modules = set()
    for path in (ROOT / "src").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module)
    packages = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names - {"gridharvest"}
    distributions = packages_distributions()
    names = {normalized(distributions.get(package, [package])[0]) for package in packages}
    return {PART_OF.get(name, name) for name in names}


def test_imports_and_declared_dependencies_are_the_same():
    assert imported() == declared() - USED_WITHOUT_AN_IMPORT
