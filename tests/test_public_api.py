"""Every public function and class documents each of its parameters."""

import annotationlib
import inspect
import re

import pytest

import napari_cellfate as cf
from napari_cellfate.common.result import Result
from napari_cellfate.common.settings import Settings


def list_documented_parameters(member):
    """Return the names in the numpydoc Parameters and Attributes sections of `member`."""
    text = inspect.getdoc(member) or ""
    sections = re.findall(r"(?ms)^(?:Parameters|Attributes)\n-+\n(.*?)(?=^[\w ]+\n-+$|\Z)", text)
    headings = re.findall(r"(?m)^([\w*, ]*\w)(?: : .*)?$", "\n".join(sections))
    return {name.strip("* ") for line in headings if line[0] != " " for name in line.split(",")}


def list_undocumented_parameters(member):
    if inspect.isclass(member) and issubclass(member, Settings):
        return [name for name, field in member.model_fields.items() if not field.description]
    if inspect.isclass(member) and issubclass(member, Exception):
        return []
    is_result = inspect.isclass(member) and issubclass(member, Result)
    documented = list_documented_parameters(Result if is_result else member)
    # Annotations may name types that are imported only for the type checker.
    signature = inspect.signature(member, annotation_format=annotationlib.Format.STRING)
    return [name for name in signature.parameters if name not in documented and name[0] != "_"]


@pytest.mark.parametrize("name", cf.__all__)
def test_each_parameter_is_documented(name):
    member = getattr(cf, name)
    assert inspect.getdoc(member)
    assert list_undocumented_parameters(member) == []
