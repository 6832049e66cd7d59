"""XML files as trees that know their line numbers. Entities are never expanded, and nothing is fetched."""

import codecs
import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from xml.parsers import expat

from jaxdet.data.files import MAX_TEXT_BYTES, read_bytes
from jaxdet.errors import JaxdetError

MAX_XML_DEPTH = 20
MAX_XML_ELEMENTS = 3_000_000

_MARKS = {
    codecs.BOM_UTF32_LE: "UTF-32",  # before UTF-16, whose mark it starts with
    codecs.BOM_UTF32_BE: "UTF-32",
    codecs.BOM_UTF16_LE: "UTF-16",
    codecs.BOM_UTF16_BE: "UTF-16",
    codecs.BOM_UTF8: "UTF-8",
    b"<\0": "UTF-16-LE",
    b"\0<": "UTF-16-BE",
}
# A declaration that can be read as ASCII is not in UTF-16, whatever .NET wrote in it.
_DECLARATION = re.compile(rb"""\s*<\?xml[^>]*?encoding\s*=\s*["'](?!utf-?16|unicode)([\w.-]{1,40})["']""", re.I)


@dataclass(slots=True)
class Element:
    tag: str  # in lower case
    line: int
    text: str = ""  # stripped
    children: list["Element"] = field(default_factory=list)
    attributes: dict[str, str] = field(default_factory=dict)

    def all(self, tag: str) -> list["Element"]:
        """The children with this tag."""
        return [child for child in self.children if child.tag == tag]

    @contextlib.contextmanager
    def blamed(self, file: Path) -> Iterator[None]:
        """Gives a ValueError this element's file and line."""
        try:
            yield
        except ValueError as error:
            raise JaxdetError(f"{file}:{self.line}: {error}") from None


def read_xml(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> Element:
    """The root element of a file, in the encoding that its byte-order mark or declaration gives."""
    text = _decode(path, read_bytes(path, max_bytes))
    body = text.lstrip()  # XML allows no blank line above its declaration
    blank_lines = text.count("\n", 0, len(text) - len(body))
    parser = expat.ParserCreate()
    document = Element("", 0)
    stack: list[tuple[Element, list[str]]] = [(document, [])]
    count = 0

    def refusal(cause: str) -> JaxdetError:
        return JaxdetError(f"{path}:{parser.CurrentLineNumber + blank_lines}: {cause}")

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal count
        count += 1
        if len(stack) > MAX_XML_DEPTH:
            raise refusal(f"nested deeper than the limit of {MAX_XML_DEPTH} levels")
        if count > MAX_XML_ELEMENTS:
            raise refusal(f"more elements than the limit of {MAX_XML_ELEMENTS:,}")
        element = Element(tag.lower(), parser.CurrentLineNumber + blank_lines, attributes=attributes)
        stack[-1][0].children.append(element)
        stack.append((element, []))

    def end(_: str) -> None:
        element, pieces = stack.pop()
        element.text = "".join(pieces).strip()

    def entity(name: str, *_: object) -> None:
        raise refusal(f"has the XML entity {name[:40]!r}, and entities are not expanded; write out its text")

    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler = lambda piece: stack[-1][1].append(piece)
    parser.EntityDeclHandler = parser.SkippedEntityHandler = entity
    try:
        parser.Parse(body, True)
    except expat.ExpatError as error:
        raise refusal(f"not valid XML: {expat.ErrorString(error.code)}" if body else "the file is empty") from None
    return document.children[0]


def _decode(path: Path, data: bytes) -> str:
    declared = _DECLARATION.match(data[:1024])
    marked = (encoding for mark, encoding in _MARKS.items() if data.startswith(mark))
    encoding = next(marked, declared[1].decode() if declared else "UTF-8")
    try:
        text = data.decode(encoding)
        text.encode()  # some codecs let through half of a surrogate pair
    except LookupError:
        raise JaxdetError(f"{path}:1: {encoding!r} is not a known encoding; save it as UTF-8") from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise JaxdetError(f"{path}:{line}: not {encoding} text; save it as UTF-8") from None
    return text.removeprefix("\ufeff")
