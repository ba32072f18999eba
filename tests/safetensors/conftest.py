import pytest
from model_fixtures import in_scratch_folder  # noqa: F401

pytest.register_assert_rewrite("checkpoints", "command", "views")
