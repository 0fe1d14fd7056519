"""A page's bytes as text, by the rules of the WHATWG's Encoding and HTML standards."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from html.parser import HTMLParser

_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_WIDER = {"gbk": "gb18030", "iso2022_jp": "iso2022_jp_ext"}
"""Browsers read these labels with the decoder of a superset."""
_HEAD_BYTES = 65_536
_CHARSET = re.compile(r"""charset\s*=\s*["']?([^\s"';]+)""", re.I)
_XML = re.compile(r"""<\?xml[^>]*encoding\s*=\s*["']([^"']+)""")


def decode_page(body: bytes, label: str | None, is_html: bool) -> tuple[str, bool]:
    """The text, and whether every byte was valid.

    A byte order mark outranks the header's `label`, that the page's own, and that a guess.
    """
    mark = next(filter(body.startswith, _MARKS), b"")
    codec = _MARKS.get(mark) or _codec(label) or _declared(body, is_html) or _guessed(body)
    body = body.removeprefix(mark)
    try:
        return body.decode(codec), True
    except UnicodeDecodeError:
        return body.decode(codec, "surestep-browser"), False


def _codec(label: str | None) -> str | None:
    """What a label means on the web, where `latin1` is Windows-1252 and `gb2312` is GB 18030."""
    import webencodings  # type: ignore[import-untyped]

    found = webencodings.lookup(label or "")
    if not found or found.name in ("replacement", "x-user-defined"):
        return None
    name: str = found.codec_info.name
    return _WIDER.get(name, name)


def _declared(body: bytes, is_html: bool) -> str | None:
    """The encoding that a page names. One that can be read so far is not in UTF-16."""
    head = body[:_HEAD_BYTES].decode("latin-1")
    labels = [*(_meta_labels(head) if is_html else ()), *_XML.findall(head[:200])]
    codec = next(filter(None, map(_codec, labels)), None)
    return "utf-8" if codec and codec.startswith("utf-16") else codec


def _meta_labels(head: str) -> Iterator[str]:
    metas: list[dict[str, str]] = []

    class Metas(HTMLParser):
        def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
            if tag == "meta":
                metas.append({name: value or "" for name, value in attrs})

    with suppress(AssertionError):  # How it refuses a malformed `<![`.
        Metas().feed(head)
    for meta in metas:
        yield meta.get("charset", "")
        if meta.get("http-equiv", "").lower() == "content-type":
            yield from _CHARSET.findall(meta.get("content", ""))


def _guessed(body: bytes) -> str:
    from chardet import EncodingEra, detect

    with suppress(UnicodeDecodeError):
        body.decode()
        return "utf-8"
    found = detect(body, encoding_era=EncodingEra.MODERN_WEB, max_bytes=len(body))["encoding"]
    return _codec(found) or found or "cp1252"


def _as_browsers_do(error: UnicodeError) -> tuple[str, int]:
    """The characters that browsers know and Python's codecs lack, or else the mark of a loss."""
    assert isinstance(error, UnicodeDecodeError)
    start = error.start
    pair = error.object[start : start + 2]
    if error.encoding == "gb18030" and pair[0] == 0x80:
        return "€", start + 1
    if error.encoding == "euc_jp" and len(pair) == 2 and all(0xA1 <= b <= 0xFE for b in pair):
        # Rows such as the circled numbers', which Windows' Shift JIS has at the same places.
        row, cell = divmod((pair[0] - 0xA1) * 94 + pair[1] - 0xA1, 188)
        shifted = [row + (0x81 if row < 0x1F else 0xC1), cell + (0x40 if cell < 0x3F else 0x41)]
        return bytes(shifted).decode("cp932", "replace")[0], start + 2
    return "\ufffd", error.end


codecs.register_error("surestep-browser", _as_browsers_do)
