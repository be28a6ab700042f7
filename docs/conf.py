"""Settings of the manual's site, which `make docs` builds from the root of the repository."""

import lsq

project = "lsq"
release = lsq.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "index"
include_patterns = ["index.rst", "README.md", "CHANGELOG.md", "docs/**"]
myst_heading_anchors = 3

default_role = "literal"
autodoc_typehints = "none"  # the docstrings give the types, in words
# Those words are not names to link.
napoleon_use_param = False
napoleon_use_rtype = False
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_google_docstring = False

html_theme = "furo"
html_show_copyright = False


def _without_type(app, what, name, value, options, lines):
    """Napoleon reads a property's first line as "type: text", so give it an empty type."""
    if what in ("property", "attribute") and lines and ":" in lines[0]:
        lines[0] = f": {lines[0]}"


def setup(app):
    app.connect("autodoc-process-docstring", _without_type, priority=400)
