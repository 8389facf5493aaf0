"""Settings for the whole test session."""

import pytest


@pytest.fixture(scope="session", autouse=True)
def temporary_cache(tmp_path_factory, worker_id):
    """Keep compiled code out of the user's cache, in one folder that all workers share."""
    session_folder = tmp_path_factory.getbasetemp()
    if worker_id != "master":
        session_folder = session_folder.parent
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SUMRULE_CACHE", str(session_folder / "cache"))
        yield
