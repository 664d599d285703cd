"""What a Task may be given as a file. Its type is read from its bytes, never from what the sender claims."""

import mimetypes
import re
import unicodedata
from fnmatch import fnmatch
from pathlib import PurePosixPath
from uuid import UUID

import filetype

from engine.access import audit
from engine.access.models import Principal
from engine.access.permissions import May, allowed, authorize
from engine.apl.forms import Form, FormField
from engine.protocol import config
from engine.protocol.documents.shapes import IDENTIFIER
from engine.protocol.errors import FileRejected, InvalidRequest, NotFound
from engine.protocol.exact import Json
from engine.runs import files, tasks
from engine.runs.models import File, Task

_PROGRAMS = (b"MZ", b"\x7fELF", b"#!", b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
_PROGRAM_SUFFIXES = {".exe", ".dll", ".com", ".scr", ".msi", ".bat", ".cmd", ".ps1", ".vbs", ".sh", ".jar", ".apk"}
# Not `str.isprintable`, which also refuses the narrow spaces and joiners that systems put into names, and new emoji.
_CONTROLS = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_DIRECTION_OVERRIDES = re.compile(r"[\u202a-\u202e\u2066-\u2069]")  # They can make a name show a false extension.
_types = mimetypes.MimeTypes()  # Python's own table, so that every host answers alike.


def upload(actor: Principal, task: Task, form: Form | None, field_id: str, name: str, content: bytes) -> Json:
    if refusal := tasks.obstacle(actor, task):
        raise refusal
    if not re.fullmatch(IDENTIFIER, field_id) or len(field_id) > 200 or task.kind != Task.Kind.USER:
        raise InvalidRequest("Name the variable that is to hold the file, as 'field'. An approval takes no file.")
    field = form.field(field_id) if form else FormField(id=field_id, type="file")
    if field is None or field.type != "file":
        raise InvalidRequest(f"This task's form has no file field '{field_id}'.")
    name = _DIRECTION_OVERRIDES.sub("", PurePosixPath(name.replace("\\", "/")).name).strip()
    limit = size_limit(field)
    # macOS writes an accent or a Korean syllable as several characters, which count as one.
    if not 0 < len(unicodedata.normalize("NFC", name[:2000])) <= 255 or _CONTROLS.search(name):
        raise FileRejected("A file's name is one line of 1 to 255 characters.", reason="name")
    if not content:
        raise FileRejected(f"{name} is empty.", reason="empty")
    if len(content) > limit:
        raise FileRejected(f"{name} has {len(content):,} bytes, and the limit is {limit:,}.", reason="size")
    return files.store(actor, task, field.id, name, _content_type(field, name, content), content)


def size_limit(field: FormField) -> int:
    return min(field.max_size, config.settings.files_max_file_bytes)


def _content_type(field: FormField, name: str, content: bytes) -> str:
    suffix = PurePosixPath(name.rstrip(". ")).suffix.lower()  # Windows drops these from the end as it saves.
    named = _types.types_map[True].get(suffix)  # Not `guess_type`, which reads "Re: order #12.pdf" as a URL.
    # "MZ" also starts ordinary text, and a program is never text.
    if suffix in _PROGRAM_SUFFIXES or (content.startswith(_PROGRAMS) and (b"\0" in content or content[:2] == b"#!")):
        raise FileRejected(f"{name} is a program, and those are not taken.", reason="executable")
    found: str | None = filetype.guess_mime(content) if b"\0" in content[:8192] or named in files.READABLE else None
    found = found or ("application/pdf" if content.startswith(b"%PDF-") else None)
    if named in files.READABLE and found != named:
        message = (
            f"{name} is named as {named}, but holds {found or 'something else'}. Correct its name, or save it again."
        )
        raise FileRejected(message, reason="type_mismatch")
    content_type = found or named or "application/octet-stream"
    if field.accept and not any(each.lower() == suffix or fnmatch(content_type, each.lower()) for each in field.accept):
        raise FileRejected(
            f"{name} is {content_type}, and this field takes {', '.join(field.accept)}.", reason="accept"
        )
    return content_type


def download(actor: Principal, project_id: UUID, file_id: UUID) -> tuple[Json, bytes]:
    """For its uploader, for an operator, and for whoever has a Task in its Run."""
    operator = allowed(actor, May.VIEW, project_id)
    authorize(actor, May.VIEW if operator else May.READ_TASKS, project_id)
    file = File.objects.filter(id=file_id, project_id=project_id).select_related("run").first()
    if file and not (operator or file.uploader_id == actor.id):
        mine = tasks.visible_to(actor, project_id).filter(run=file.run_id)
        file = file if (mine if file.attached else mine.filter(id=file.task_id)).exists() else None
    if file is None:
        raise NotFound(f"There is no file {file_id} for you.")
    audit.record(actor, "FILE_READ", project_id, file.run_id, file=file.id)
    return files.read(file)
