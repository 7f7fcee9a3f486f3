import pytest


@pytest.fixture(autouse=True)
def prompt_collection(monkeypatch):
    monkeypatch.setattr("gateway_server._app.blobs._COLLECT_EVERY", 0.05)
