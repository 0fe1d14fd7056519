import re
from pathlib import Path

import pytest


@pytest.mark.parametrize("page", ["memory.md", "routing.md"])
def test_the_examples_in_the_docs_hold(page):
    text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
    examples = re.findall(r"```python\n(.*?)```", text, re.S)
    assert examples
    for example in examples:
        exec(example, {})
