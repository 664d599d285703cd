""".env.dev, as editors save it."""

import logging
import os

import pytest

from engine.protocol import config
from engine.providers.directory import Directory
from rulith import folder, logs


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", {name: each for name, each in os.environ.items() if "DOTENV" not in name})

    def read(content):
        (tmp_path / ".env.dev").write_bytes(content)
        folder.load_environment()

    return read


def test_a_key_under_the_specs_name_makes_a_provider(world, read):
    read(b"\xef\xbb\xbfABADA_LLM_GEMINI_API_KEY=a$b\r\n\r\n# Mine.\r\n")
    assert Directory().provider_for("gemini-3.6-flash").api_key == "a$b"


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"\nrulith_port=1", ":2: Names are in capitals"),
        (b"just-a-key", ":1: This line"),
        ("A=1".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_line_that_would_be_passed_over_is_named(read, content, said):
    with pytest.raises(config.BadSetting, match=said):
        read(content)


def test_a_sign_in_link_is_kept_out_of_the_log():
    record = logging.makeLogRecord({"msg": "Internal Server Error: /sign-in/rlt_abc-123"})
    assert logs.WithoutValues().format(record).endswith("/sign-in/rlt_...")
