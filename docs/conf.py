"""Sphinx's settings for `make docs`. The source folder is the repository, so that the README is a page."""

from colorsweep import __version__

project = "colorsweep"
release = __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "docs/contents"
include_patterns = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs/**"]
html_theme = "furo"
html_show_copyright = False

myst_heading_anchors = 4
myst_enable_extensions = ["dollarmath"]

default_role = "literal"  # Docstrings put names in single backticks.
autodoc_default_options = {
    "members": True,
    "inherited-members": "tuple,int,BaseException",
    "exclude-members": "structure,with_elements",  # They are for the solvers.
}
autoclass_content = "both"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_custom_sections = [("Attributes", "params_style")]  # One entry may describe several.


def _keep_first_line_whole(app, what, name, member, options, lines):
    """Napoleon would take the words before a colon for an attribute's type."""
    if what in ("attribute", "property") and lines and ": " in lines[0]:
        lines[0] = lines[0].replace(": ", " \N{EN DASH} ")


def setup(app):
    app.connect("autodoc-process-docstring", _keep_first_line_whole, priority=400)
