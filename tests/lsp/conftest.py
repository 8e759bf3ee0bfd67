import os
import sys

import pytest_asyncio
from lsprotocol import types
from pygls.protocol import default_converter
from pytest_lsp import LanguageClient
from pytest_lsp.client import DEFAULT_CLIENT_FEATURES, register_lsp_features

from .editor import TRAIN, UNEVEN_DATA, Editor


@pytest_asyncio.fixture
async def editor(tmp_path):
    """An editor with a server process of its own, which is not yet initialised."""
    folder = tmp_path.resolve() / "my projé"
    folder.mkdir()
    for name, text in {"collint.toml": "", "train.py": TRAIN, "data.py": UNEVEN_DATA}.items():
        (folder / name).write_text(text)

    client = LanguageClient(converter_factory=default_converter)
    editor = Editor(client, folder)
    handlers = {
        types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS: lambda params: editor.published.append(params),
        types.CLIENT_REGISTER_CAPABILITY: lambda params: editor.registrations.append(params),
    }
    register_lsp_features(client, DEFAULT_CLIENT_FEATURES | handlers)
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    await client.start_io(sys.executable, "-m", "collint", "server", env=environment)
    yield editor
    await client.shutdown_session()
    await client.stop()
    assert client._server.returncode == 0
