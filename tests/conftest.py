import pytest
from hypothesis import settings

# No deadline, because the first example compiles the kernels.
settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def recovery_folder(tmp_path_factory, monkeypatch):
    """No test may see or touch the unsaved work of whoever runs it."""
    folder = tmp_path_factory.mktemp("recovery")
    monkeypatch.setenv("MMSEG_RECOVERY", str(folder))
    return folder
