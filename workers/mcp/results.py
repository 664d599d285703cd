"""A tool's result, read once for both workers. No block, however odd, costs the rest: a write may have made it."""

import base64
import math
from dataclasses import dataclass, field
from typing import Any

import filetype

from engine.protocol import exact
from engine.protocol.actions import IMAGE_TYPES
from engine.protocol.exact import Json

MAX_IMAGES = 20
MAX_IMAGE_BYTES = 900_000  # Of base64, for all of a result's images. The rest of a payload is for text.
IMAGE_OVERHEAD = 48  # The JSON around each.
NOTES_BYTES = 8192  # More than the lines about images and omissions can take.

_ENVELOPE = ("content", "structuredContent", "isError", "resultType", "_meta")
_ABOUT_RESOURCE = ("uri", "name", "title", "description", "mimeType")


@dataclass
class ToolResult:
    is_error: bool = False
    parts: list[str] = field(default_factory=list)  # Every block but the images, as a model reads it.
    texts: list[str] = field(default_factory=list)  # The text blocks alone.
    resources: list[Json] = field(default_factory=list)
    images: list[Json] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # A line for each block that cannot be passed on.
    structured: Any = None
    repeats_content: bool = False  # Whether `structured` says only what the blocks say.
    as_sent: Json = field(default_factory=dict)  # The server's own result, with only its envelope put right.

    def text(self) -> str:
        """For a model, with nothing said twice."""
        if self.structured is None or self.repeats_content:
            return "\n".join(self.parts)
        members = list(self.structured.values()) if isinstance(self.structured, dict) else []
        structured = exact.readable(self.structured)
        for image in self.images[:MAX_IMAGES]:
            structured = structured.replace(image["data"], "[base64 left out]")
        return "\n".join([*(part for part in self.parts if part not in members), structured])

    @property
    def is_structured(self) -> bool:
        return self.structured not in (None, {"result": "\n".join(self.texts)})  # Servers wrap plain text like this.

    def data(self) -> tuple[Any, bool]:
        """For a board, and whether it holds every block but the images. Capabilities' `returns` rely on this shape."""
        text = "\n".join(self.texts)
        value = self.structured if self.is_structured else _parsed(text, otherwise={"text": text})
        if self.resources and isinstance(value, dict) and "resources" not in value:
            return value | {"resources": self.resources}, not self.left_out
        return value, not (self.left_out or self.resources)

    def images_within(self, room: int) -> tuple[list[Json], list[str]]:
        """The images that fit in so many bytes of JSON, and a line about each of them and of the others."""
        room, kept, lines = min(room, MAX_IMAGE_BYTES), list[Json](), []
        for image in self.images[:MAX_IMAGES]:
            about = f"{image['mediaType']}, {_size(len(image['data']) * 3 // 4)}"
            if (needed := len(image["data"]) + IMAGE_OVERHEAD) <= room:
                room -= needed
                kept.append(image)
                lines.append(f"[image {len(kept)}: {about}]")
            else:
                lines.append(f"[image left out, as it is too large: {about}]")
        if len(self.images) > MAX_IMAGES:
            lines.append(f"[{len(self.images) - MAX_IMAGES} more images left out]")
        return kept, lines


def plain(text: str, *, is_error: bool = False) -> ToolResult:
    return read({"content": [{"type": "text", "text": text}], "isError": is_error})


def read(raw: Json) -> ToolResult:
    content, structured = raw.get("content"), raw.get("structuredContent")
    blocks = content if isinstance(content, list) else [] if content is None else [content]
    if content is None and structured is None:  # Hand-written servers answer with the bare data.
        structured = {name: member for name, member in raw.items() if name not in _ENVELOPE} or None
    result = ToolResult(raw.get("isError") in (True, "true"), structured=structured)
    for block in blocks:
        _read_block(block, result)
    result.repeats_content = bool(blocks) and structured is not None and _repeats(structured, blocks, result.texts)
    parts = {"content": blocks, "structuredContent": structured, "isError": result.is_error, "_meta": raw.get("_meta")}
    result.as_sent = {name: part for name, part in parts.items() if part is not None}
    return result


def _read_block(block: Any, result: ToolResult) -> None:
    match block:
        case {"type": "resource", "resource": dict(resource)}:
            _read_resource(resource, "resource", result)
        case {"type": "resource_link"}:
            _read_resource(block, "resource link", result)
        case {"type": "image" | "audio" as kind}:
            content = _decoded(block.get("data"))
            if not _take_image(content, result):
                _leave_out(kind, block, content, result)
        case {"text": str(text)} | str(text):
            result.texts.append(text)
            result.parts.append(text)
        case _:  # A kind of the server's own. It may be the whole answer, so it is passed on as it is.
            result.texts.append(exact.readable(block))
            result.parts.append(result.texts[-1])


def _read_resource(given: Json, kind: str, result: ToolResult) -> None:
    resource = {name: given[name] for name in _ABOUT_RESOURCE if isinstance(given.get(name), str) and given[name]}
    result.parts.append(f"[{kind}: {', '.join(dict.fromkeys(resource.values()))}]")
    text, content = given.get("text"), _decoded(given.get("blob"))
    if content and not text and not _take_image(content, result):
        text = content.decode(errors="replace")
        if "\ufffd" in text or "\x00" in text:
            text = None
            _leave_out("binary content", given, content, result)
    if isinstance(text, str):
        resource["text"] = text
        result.parts.append(text)
    result.resources.append(resource)


def _take_image(content: bytes, result: ToolResult) -> bool:
    """The bytes say what it is. Servers mislabel images, and a provider refuses the whole request for one such."""
    media_type = filetype.guess_mime(content) if content else None
    if media_type in IMAGE_TYPES:
        result.images.append({"mediaType": media_type, "data": base64.b64encode(content).decode()})
    return media_type in IMAGE_TYPES


def _leave_out(kind: str, block: Json, content: bytes, result: ToolResult) -> None:
    line = f"[{kind} left out, as it cannot be shown: {str(block.get('mimeType'))[:100]}, {_size(len(content))}]"
    result.left_out.append(line)
    result.parts.append(line)


def _decoded(data: Any) -> bytes:
    """Also from a data: URL, in the URL-safe alphabet, or without padding."""
    try:
        return base64.urlsafe_b64decode(data.rpartition(",")[2] + "==") if isinstance(data, str) else b""
    except ValueError:
        return b""


def _size(count: int) -> str:
    return f"{math.ceil(count / 1024):,} KB"


def _parsed(text: str, otherwise: Any) -> Any:
    try:
        return exact.parse(text)
    except exact.InvalidJson:
        return otherwise


def _repeats(structured: Any, blocks: list[Any], texts: list[str]) -> bool:
    """The protocol asks servers to send structured content as text too. SDKs wrap either under a name of their own."""
    values = [_parsed(text, otherwise=text) for text in texts]
    said = [blocks, *blocks, "\n".join(texts), texts, *texts, values, *values]
    wrapped = list(structured.values()) if isinstance(structured, dict) and len(structured) == 1 else []
    # As floats, since one of the two has often been through them.
    return any(each in exact.with_floats(said) for each in exact.with_floats([structured, *wrapped]))
