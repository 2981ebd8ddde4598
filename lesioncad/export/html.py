"""The self-contained HTML report."""

from functools import cache

import jinja2

from lesioncad.export.document import PrintedReport


def render_html_report(report: PrintedReport) -> str:
    footer = " | ".join(f"\N{FIRST STRONG ISOLATE}{part}\N{POP DIRECTIONAL ISOLATE}" for part in report.footer)
    # Every character is CSS-escaped, so a name cannot end the string.
    css_footer = "".join(f"\\{ord(character):06x}" for character in footer)
    return _load_template().render(report=report, css_footer=css_footer)


@cache
def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lesioncad.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html")
