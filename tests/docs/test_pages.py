"""What can be checked of the manual without running it."""

import json
import re
from urllib.parse import unquote, urlsplit

import pytest
import yaml
from pydantic import BaseModel

import decocdr_ray
from decocdr_ray import Settings
from decocdr_ray.cli.commands import GROUPS
from decocdr_ray.cli.main import main
from decocdr_ray.evaluation.protocol import Protocol
from decocdr_ray.serving.settings import ServingSettings

from . import exceptions
from .pages import BLOCKS, PAGES, ROOT, anchors, inline
from .reader import check_harmless, commands, is_listed, parse

COMMANDS = [name for names in GROUPS.values() for name in names]


def code_on(page):
    return {span.content for span in inline(PAGES[page], "code_inline")}


@pytest.mark.parametrize("block", BLOCKS, ids=str)
def test_a_block_is_well_formed_even_if_it_is_not_run(block):
    if block.language in ("sh", "python") and not is_listed(block):
        check_harmless(block)
    if block.language == "sh":
        for command in commands(block):
            parse(command)
            if script := re.match(r"python (benchmarks/\S+)", command):
                source = (ROOT / script[1]).read_text()
                assert [o for o in re.findall(r"--[\w-]+", command) if o not in source] == []
    elif block.language == "json":
        json.loads(block.text)
    elif block.language == "yaml":
        if set(values := yaml.safe_load(block.text)) & set(Settings.model_fields):
            Settings.model_validate(values)
    else:
        assert block.language == "python" or is_listed(block), "list it in exceptions.py"


def test_every_exception_is_still_needed():
    for page, opening in exceptions.BLOCKS:
        listed = [b for b in BLOCKS if b.page == page and b.text.startswith(opening)]
        assert len(listed) == 1, (page, opening)
    lines = [line for block in BLOCKS for line in commands(block)]
    for opening in [*exceptions.COMMANDS, *exceptions.ADDED]:
        assert any(line.startswith(opening) for line in lines), opening


@pytest.mark.parametrize("page", PAGES)
def test_links_and_their_anchors_resolve(page):
    for span in inline(PAGES[page], "link_open", "image"):
        link = urlsplit(span.attrs.get("href") or span.attrs["src"])
        if not link.scheme:
            target = PAGES[page].parent / unquote(link.path) if link.path else PAGES[page]
            assert target.exists(), link.geturl()
            assert not link.fragment or unquote(link.fragment) in anchors(target), link.geturl()


def test_the_readme_links_to_every_page():
    linked = {span.attrs["href"] for span in inline(PAGES["README.md"], "link_open")}
    assert {str(file.relative_to(ROOT)) for file in PAGES.values()} - linked == {"README.md"}


@pytest.mark.parametrize("page", PAGES)
def test_commands_and_files_that_the_text_names_exist(page, capsys):
    for code in code_on(page):
        if named := re.match(r"decocdr ([a-z]+)", code):
            assert named[1] in COMMANDS, code
            with pytest.raises(SystemExit):
                main([named[1], "--help"])
            offered = re.findall(r"--[\w-]+", capsys.readouterr().out)
            assert set(re.findall(r"--[\w-]+", code)) <= set(offered), code
        if file := re.search(r"(?<![\w/])\w+/[\w/]+\.py\b", code):
            assert any(ROOT.glob(file[0])) or any(ROOT.glob(f"decocdr_ray/**/{file[0]}")), code


def test_usage_names_every_command_and_call():
    text = PAGES["usage.md"].read_text()
    calls = [name for name in decocdr_ray.__all__ if name.islower()]
    assert [name for name in COMMANDS + calls if not re.search(rf"(`|r ){name}\b", text)] == []


def test_the_settings_page_gives_each_setting_with_its_default():
    defaults = {}
    for name, value in Settings():
        if not isinstance(value, BaseModel):
            defaults[name] = value
        elif name not in ("data", "alignment"):
            defaults |= {f"{name}.{k}": v for k, v in value.model_dump(mode="json").items()}
    rows = re.findall(r"^\| `([\w.]+)` \| `([^`]*)` \|", PAGES["settings.md"].read_text(), re.M)
    assert {name: yaml.safe_load(default) for name, default in rows} == defaults


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("data.md", type(Settings().data).model_fields),
        ("alignment.md", type(Settings().alignment).model_fields),
        ("evaluation.md", Protocol.model_fields),
        ("serving.md", ServingSettings.model_fields.keys() - {"database"}),  # that is a variable
    ],
)
def test_the_other_settings_are_on_their_pages(page, names):
    told = {code.lstrip("-").split()[0].replace("-", "_") for code in code_on(page)}
    assert set(names) - told == set()


def test_every_variable_of_the_product_is_documented():
    sources = " ".join(file.read_text() for file in (ROOT / "decocdr_ray").rglob("*.py"))
    variables = set(re.findall(r"\bDECOCDR_\w+", sources))
    assert variables and variables <= code_on("settings.md")
