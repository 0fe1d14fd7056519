import pytest

from surestep.memory.passages import passages
from surestep.memory.store import Memories

MANUAL = """# Shop

## Returns
Electronics may be sent back within 14 days
if the seal is unbroken.

## Staff
Everyone gets 25 days of holiday.

## 发票
电子发票在付款后三个工作日内开具。
"""


def texts(memories):
    return [memory.text for memory in memories]


def test_a_document_gives_the_passages_that_apply_and_is_replaced_by_name():
    memory = Memories()
    assert memory.add_document("manual", MANUAL) == 3
    [found] = memory.search("Can I return opened headphones?", user="anyone")
    assert found.text.startswith("Shop > Returns: Electronics may be sent back within 14 days if")
    assert "三个工作日" in memory.search("什么时候开发票？")[0].text
    memory.add_document("manual", MANUAL.replace("14", "30"))
    assert ["30 days" in text for text in texts(memory.search("return electronics"))] == [True]
    assert memory.forget_document("manual") == 3
    assert memory.search("return electronics") == []


def test_passages_are_the_same_however_the_file_was_saved():
    saved = "\ufeff" + MANUAL.replace("\n\n", "\n \n\n").replace("\n", "  \r\n")
    assert list(passages(saved)) == list(passages(MANUAL))


@pytest.mark.parametrize("text", ["Rule one holds. " * 400, "规则很长" * 900, "x" * 5000])
def test_long_text_is_cut_and_none_of_it_is_lost(text):
    parts = list(passages(text))
    assert max(len(part.encode()) for part in parts) <= 900
    assert "".join(parts).replace(" ", "") == text.replace(" ", "")


def test_an_underlined_heading_is_a_heading():
    underlined = MANUAL.replace("# Shop", "Shop\n====").replace("## Staff", "Staff\n-----")
    assert list(passages(underlined)) == list(passages(MANUAL))


def test_a_heading_with_nothing_under_it_is_not_lost():
    text = "# Rules\n## No dogs\n## Hours\nWe open at nine.\n## No smoking"
    expected = ["Rules > No dogs", "Rules > Hours: We open at nine.", "Rules > No smoking"]
    assert list(passages(text)) == expected


def test_each_part_of_a_long_table_names_its_columns_and_keeps_its_rows_whole():
    rows = [f"| St. Town {n} | {n} euros |" for n in range(200)]
    parts = list(passages("\n".join(["| City | Fee |", "| --- | --- |", *rows])))
    assert len(parts) > 1
    assert all(part.startswith("| City | Fee | | St. Town") for part in parts)
    assert all(any(row in part for part in parts) for row in rows)


def test_a_line_break_inside_a_chinese_word_does_not_part_it():
    assert list(passages("电子发\n票在三日内开具。")) == ["电子发票在三日内开具。"]
