import re
from pathlib import Path

import pytest

MANUAL = Path(__file__).parents[3] / "docs" / "guides" / "python.md"


@pytest.mark.parametrize(
    "example", re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.S), ids=lambda _: "example"
)
def test_the_manuals_examples_run(example, python):
    assert python(example).stdout
