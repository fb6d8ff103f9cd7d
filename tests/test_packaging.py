"""What an installed package has, where a checkout would hide that something is missing."""

import ast
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import decocdr_ray

ROOT = Path(__file__).parents[1]


def declared(file):
    requirements = tomllib.loads((ROOT / file).read_text())["project"]["dependencies"]
    return {canonicalize_name(each.name): each.specifier for each in map(Requirement, requirements)}


def test_the_wheel_has_every_file_of_the_package_and_no_other(tmp_path):
    for name in ("decocdr_ray", "jobs", "tests"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    files = [file for file in (tmp_path / "decocdr_ray").rglob("*") if file.is_file()]

    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True)
    (wheel,) = (tmp_path / "dist").glob(f"decocdr_ray-{decocdr_ray.__version__}-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        shipped = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert shipped == {str(file.relative_to(tmp_path)) for file in files}


def test_every_import_is_a_dependency_without_the_dev_extra():
    imported = set()
    for file in (ROOT / "decocdr_ray").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    dependencies = declared("pyproject.toml")
    provided = {
        module
        for module, distributions in metadata.packages_distributions().items()
        if any(canonicalize_name(name) in dependencies for name in distributions)
    }
    assert "torch" in imported
    assert imported - provided - sys.stdlib_module_names == {"decocdr_ray"}


def test_the_client_asks_for_the_same_releases():
    assert declared("client/pyproject.toml").items() <= declared("pyproject.toml").items()


def test_every_public_name_can_be_imported():
    assert all(getattr(decocdr_ray, name).__name__ == name for name in decocdr_ray.__all__)
    assert set(decocdr_ray.__all__) <= set(dir(decocdr_ray))
