"""A MkDocs hook that writes the API reference from the docstrings, a page for each layer."""

import inspect
import re

from mkdocs.structure.files import File

import foldwise

PAGES = {
    "Grammar": ["core"],
    "Splits": ["splits"],
    "Recipes and steps": ["recipes"],
    "Models": ["models"],
    "Metrics": ["metrics"],
    "Workflows": ["workflows"],
    "Resampling and results": ["evaluate"],
    "Searches": ["search"],
    "Composition": ["compose"],
    "Comparing and checking": ["compare"],
    "Explanations and plots": ["explain", "plots"],
    "scikit-learn": ["interop"],
    "Data sets": ["datasets"],
}
EXAMPLE = re.compile(r"^>>> .*(?:\n.+)*", re.MULTILINE)


def path_of(title):
    return f"reference/{title.lower().replace(' ', '-')}.md"


def entry(name, value):
    """The call without its annotations, which would bury it, and then the docstring."""
    call = ""
    if not inspect.isclass(value):
        parameters = inspect.signature(value).parameters.values()
        bare = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
        call = f"```py\n{name}{str(bare).replace('Ellipsis', '...')}\n```\n\n"
    text = EXAMPLE.sub(lambda example: f"```pycon\n{example[0]}\n```", inspect.getdoc(value) or "")
    return f"## `{name}`\n\n{call}{text}\n"


def public():
    """Each public name with its value and its layer. A metric's entry covers its `_vec` twin."""
    named = {name: getattr(foldwise, name) for name in foldwise.__all__ if name != "datasets"}
    for name, loader in inspect.getmembers(foldwise.datasets, inspect.isfunction):
        if loader.__module__ == "foldwise.datasets" and not name.startswith("_"):
            named[f"datasets.{name}"] = loader
    for name, value in sorted(named.items(), key=lambda item: item[0].lower()):
        if not name.endswith("_vec"):
            yield name, value, value.__module__.split(".")[1]


def on_config(config):
    config.nav.append({"API reference": [{title: path_of(title)} for title in PAGES]})


def on_files(files, config):
    for title, layers in PAGES.items():
        entries = [entry(name, value) for name, value, layer in public() if layer in layers]
        content = "\n".join([f"# {title}\n", *entries])
        files.append(File.generated(config, path_of(title), content=content))
