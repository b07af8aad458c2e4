"""MkDocs hooks: the changelog as a page, and the entries of the API reference.

In docs/api.md, `<!-- names from MODULE... -->` becomes an entry for each name that the stub
`pyweb_tensor/__init__.pyi` takes from those modules, or from any within them. Names that no such
line asks for come last on the page. `<!-- names in PACKAGE -->` becomes an entry for each name in
that package's `__all__`, and `<!-- list of PACKAGE -->` only lists them.
"""

import ast
import re
from importlib import import_module
from inspect import ismodule
from pathlib import Path
from typing import Any

from griffe import Kind
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.exceptions import PluginError
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parents[2]
PACKAGE = "pyweb_tensor"
DIRECTIVE = re.compile(r"^<!-- (names from|names in|list of) ([\w. ]+) -->$", re.M)
# Their classes share a base class, whose methods would be repeated under each.
WITHOUT_INHERITED = (f"{PACKAGE}.nn", f"{PACKAGE}.optim")
# Users construct their classes. Elsewhere a function does that, and the constructor is private.
WITH_CONSTRUCTORS = (*WITHOUT_INHERITED, f"{PACKAGE}.onnx", f"{PACKAGE}.random")


def on_files(files: Files, config: MkDocsConfig) -> None:
    changelog = (ROOT / "CHANGELOG.md").read_text("utf-8").replace("](docs/", "](")
    files.append(File.generated(config, "changelog.md", content=changelog))


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    if page.file.src_uri != "api.md":
        return markdown
    mkdocstrings: Any = config.plugins["mkdocstrings"]
    handler = mkdocstrings.get_handler("python")
    unplaced = _stub_modules()

    def expand(directive: re.Match[str]) -> str:
        kind, module = directive.groups()
        if kind == "list of":
            return _listed([f"{_spelling(module)}.{name}" for name in _names_in(module)]) + "."
        if kind == "names in":
            return _entries(handler, module, _names_in(module))
        prefixes = tuple(f"{each}." for each in module.split())
        names = [name for name, home in unplaced.items() if f"{home}.".startswith(prefixes)]
        if not names:
            raise PluginError(f"docs/api.md asks for the names from {module}, which has none.")
        for name in names:
            del unplaced[name]
        return _entries(handler, PACKAGE, names)

    markdown = DIRECTIVE.sub(expand, markdown)
    if unplaced:
        markdown += "\n## Other names\n\n" + _entries(handler, PACKAGE, list(unplaced))
    return markdown


def on_page_content(html: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    """Drop the tooltips that would give the private module of a type."""
    return re.sub(rf"(<autoref identifier=\"){PACKAGE}[\w.]*\._[\w.]*\.(\w+\")", r"\1\2", html)


def _stub_modules() -> dict[str, str]:
    """The module that defines each name in `pw.__all__`."""
    public = set(_names_in(PACKAGE))
    stub = ast.parse((ROOT / PACKAGE / "__init__.pyi").read_text("utf-8"))
    return {
        alias.name: str(statement.module)
        for statement in stub.body
        if isinstance(statement, ast.ImportFrom)
        for alias in statement.names
        if alias.name in public
    }


def _names_in(package: str) -> list[str]:
    module = import_module(package)
    return [name for name in module.__all__ if not ismodule(getattr(module, name))]


def _entries(handler: Any, package: str, names: list[str]) -> str:
    """An entry for each name with a docstring, after a list of the others, such as constants."""
    prefix, options = _spelling(package), handler.get_options({})
    entries, aliases, others = [], [], []
    for name in sorted(names, key=str.lower):
        found = handler.collect(f"{package}.{name}", options)
        if found.kind is Kind.ALIAS:  # It leads to another library, as `pi` does.
            others.append(f"{prefix}.{name}")
        elif found.has_docstring or not found.is_attribute:
            entries.append(
                f"::: {package}.{name}\n    options:\n"
                f"      heading: {prefix}.{name}\n"
                f"      toc_label: {prefix}.{name}\n"
                f"      inherited_members: {not package.startswith(WITHOUT_INHERITED)}\n"
                f"      merge_init_into_class: {package.startswith(WITH_CONSTRUCTORS)}\n"
                f"      show_bases: {name.endswith('Error')}"
            )
        elif str(found.value) in names:
            aliases.append(f"`{prefix}.{name}` is `{prefix}.{found.value}`")
        else:
            others.append(f"{prefix}.{name}")
    lists = []
    if others:
        lists.append(f"Names without an entry of their own: {_listed(others)}.")
    if aliases:
        lists.append(f"Aliases: {', '.join(aliases)}.")
    return "\n\n".join(lists + entries)


def _spelling(module: str) -> str:
    return module.replace(PACKAGE, "pw", 1)


def _listed(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
