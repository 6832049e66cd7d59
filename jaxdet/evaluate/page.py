"""The parts of an HTML page that needs no network and runs no script. Every name and value stays text."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

from jaxdet.evaluate.plots import COLOURS, Line, line_chart

STYLE = """
* { box-sizing: border-box }
body { max-width: 1240px; margin: auto; padding: 32px 20px 56px; background: #f6f8fb; color: #0f172a;
  font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere }
h1 { margin: 0; font-size: 28px } h2 { margin: 36px 0 10px; font-size: 19px } h3 { margin: 0 0 6px; font-size: 15px }
p { margin: 8px 0 12px } p, small, th, .tile span { color: #556378; font-weight: 400 }
mark { display: inline-block; padding: 4px 12px; border-radius: 6px; background: #fef3c7; color: #78350f }
.grid { display: grid; gap: 12px; grid-template-columns: repeat(auto-fill, minmax(min(340px, 100%), 1fr)) }
.grid.tiles { grid-template-columns: repeat(auto-fit, minmax(156px, 1fr)); margin-top: 16px }
.grid.wide { grid-template-columns: repeat(auto-fill, minmax(min(480px, 100%), 1fr)) }
.card { margin: 0; padding: 12px 14px; border: 1px solid #e2e8f0; border-radius: 10px; background: #fff }
.tile { padding-right: 0 } .tile b { display: block; font-size: 27px; font-weight: 600 }
.tile span { font-size: 13px; white-space: nowrap }
img { display: block; width: 100% }
.views { display: grid; grid-template-columns: 4fr 3fr; gap: 6px; margin-bottom: 8px }
.views img { height: 100%; min-width: 0; object-fit: contain; border-radius: 4px; background: #0f172a }
.key { display: inline-block; margin-right: 14px }
.key i { display: inline-block; width: 14px; height: 3px; margin-right: 6px; vertical-align: middle }
.scroll { max-height: 310px; overflow: auto }
.columns { columns: 340px; gap: 12px } .columns .card { break-inside: avoid; margin-bottom: 12px }
table { width: 100%; border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { padding: 3px 0 } th { text-align: left; min-width: 7em } td { padding-left: 12px; text-align: right }
tr + tr { border-top: 1px solid #eef2f6 }
"""


def document(title: str, introduction: str, sections: Mapping[str, str]) -> str:
    """The whole page. Sections with no content are left out."""
    body = "\n".join(f"<h2>{heading}</h2>\n{content}" for heading, content in sections.items() if content)
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{STYLE}</style></head>\n"
        f"<body><h1>{escape(title)}</h1>\n{introduction}\n{body}</body></html>\n"
    )


def settings(heading: str, values: Mapping[str, Any], prefix: str = "") -> list[str]:
    """A card of the plain values, then the cards of each nested mapping, headed by its dotted path."""
    plain = [(key, value) for key, value in values.items() if not isinstance(value, Mapping)]
    cards = [card(heading, table(plain))] if plain else []
    for key, value in values.items():
        if isinstance(value, Mapping):
            cards += settings(f"{prefix}{key}", value, f"{prefix}{key}.")
    return cards


def chart(heading: str, lines: Mapping[str, Line], x_label: str, **options: bool) -> str:
    if not lines:
        return ""
    legend = "".join(
        f'<span class="key"><i style="background: {colour}"></i>{escape(name)}</span>'
        for name, colour in zip(lines, COLOURS, strict=False)
    )
    if len(lines) > len(COLOURS):
        legend += f"({len(lines) - len(COLOURS)} more not drawn)"
    svg = line_chart(list(lines.values()), x_label, **options)
    return card(heading, f"{image(svg, 'svg+xml', heading)}<small>{legend}</small>")


def table(rows: Iterable[Sequence[Any]]) -> str:
    cells = (f"<th>{_text(name)}</th>" + "".join(f"<td>{_text(cell)}</td>" for cell in rest) for name, *rest in rows)
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in cells)}</table>"


def _text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    return f"{value:,}" if type(value) is int else escape(str(value))


def image(data: bytes, kind: str, description: str) -> str:
    return f'<img alt="{escape(description)}" src="data:image/{kind};base64,{base64.b64encode(data).decode()}">'


def card(heading: str, content: str) -> str:
    return f'<div class="card"><h3>{escape(heading)}</h3>{content}</div>'


def grid(cards: Sequence[str], layout: str = "grid") -> str:
    return f'<div class="{layout}">{"".join(cards)}</div>' if any(cards) else ""
