import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement


@pytest.mark.parametrize(
    ("name", "version"),
    [
        ("pydicom", "3.0.0"),  # It downloads files when it is imported.
        ("torch", "2.7.1"),  # It has no antialiased bicubic resize on Apple's GPU.
        ("pydantic", "2.11.10"),  # It cannot be told to refuse unknown keys in one call.
    ],
)
def test_a_release_that_does_not_work_is_ruled_out(name, version):
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))["project"]
    requirements = map(Requirement, project["dependencies"] + project["optional-dependencies"]["deep"])
    (requirement,) = (each for each in requirements if each.name == name)
    assert version not in requirement.specifier
