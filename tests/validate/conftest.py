import pytest


@pytest.fixture
def own_code(tmp_path, monkeypatch, request):
    """Makes the flags for a model with a line of the test's own, kept out of the user's cache."""
    import transformers.dynamic_module_utils as loading

    import folders

    monkeypatch.setattr(loading, "HF_MODULES_CACHE", str(request.config.cache.mkdir("modules")))

    def flags(body):
        return "-m", folders.with_own_code(tmp_path / tmp_path.name, body), "--trust-remote-code"

    return flags
