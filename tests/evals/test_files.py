"""Case files as people write them."""

import json
from pathlib import Path

import pytest

from surestep import UsageError
from surestep.evals import load_suite
from surestep.evals.cases import same, says

GOOD = "- id: one\n  input: 退款\n  calls: [refund]\n"
ROW = json.dumps({"id": "one", "input": "退款", "calls": ["refund"]})


def load(text, name="cases.yaml"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_suite(name)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("\ufeff" + GOOD.replace("\n", "\r\n"), "cases.yml"),
        (f"---\n# Ours\n{GOOD}\n---\n", "cases.yaml"),
        (f"cases:\n{GOOD.replace('[refund]', 'refund')}", "cases.yaml"),
        (f"[{ROW}]", "cases.json"),
        (f'\ufeff{{"suite": {{"repeats": 1}}}}\r\n\r\n{ROW}', "CASES.JSONL"),
    ],
)
def test_each_way_to_save_a_case_gives_the_same_case(text, name):
    assert load(text, name).model_dump() == load(GOOD).model_dump()


def test_words_that_yaml_would_turn_into_other_things_stay_as_typed():
    args = "{a: no, b: 007, c: 2027-01-01, d: 12:30, e: 1e5, f: 9.5, g: true}"
    (case,) = load(f"- id: 1\n  input: yes\n  calls: [{{tool: t, args: {args}}}]").cases
    assert (case.id, case.input) == ("1", "yes")
    assert list(case.calls[0].args.values()) == [
        "no",
        "007",
        "2027-01-01",
        "12:30",
        "1e5",
        9.5,
        True,
    ]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (GOOD + "  forbiden: [x]\n", "line 4: there is no key forbiden here. Write forbidden"),
        (GOOD + "- id: two\n  calls: []\n", "line 4: input is missing"),
        (GOOD + GOOD, "line 4: the id one is given twice"),
        (GOOD + "  input: again\n", "line 4: the key input is given twice"),
        (GOOD + "  order: sorted\n", "line 4: order: Input should be 'exact'"),
        (GOOD + "  decisions: [edit]\n", "line 4: decisions: args are needed"),
        (GOOD + "  goal: {must_rn: x}\n", "line 4: goal: must_rn"),
        (GOOD + "  state: {paid: 1}\n", "line 1: `state` and `given` need the suite to name"),
        (GOOD + "  given: {to: 5 Elm Street, Leeds}\n", "line 4: Leeds has no value"),
        (GOOD + "  vague: Refund order #1042\n", "line 4: the text after # would be lost"),
        (GOOD + "  vague: Note: this\n", "line 4: not YAML"),
        (GOOD + "  tags: *others\n", "line 4: aliases"),
        (GOOD + "  given: " + "[" * 5_000, "line 4: it is nested too deeply"),
        (f"{GOOD}---\n{GOOD}", "line 5: a file holds one document"),
        ("- id: one\n  input: Hello\n", "line 1: one checks nothing"),
        (GOOD.encode("gbk"), "line 2: save it as UTF-8"),
        ("", "line 1: write a list of cases"),
    ],
    ids=lambda value: value if str(value).startswith("line") else "",
)
def test_a_bad_yaml_file_is_refused_with_its_name_and_line(text, said):
    with pytest.raises(UsageError) as error:
        load(text)
    assert f"cases.yaml, {said}" in str(error.value)


@pytest.mark.parametrize(
    ("row", "said"),
    [
        ('{"id": "two",', "not one JSON value"),
        ('{"id": "two", "id": "three"}', "not one JSON value: a key is given twice"),
        ('{"id": "two", "input": ["x"]}', "input must be text"),
        ('{"id": "two", "given": {"a": NaN}}', "not one JSON value"),
        ("[]", "each of cases must be keys with values"),
    ],
)
def test_a_bad_json_line_is_refused_with_its_name_and_line(row, said):
    with pytest.raises(UsageError, match=f"cases.jsonl, line 3: {said}"):
        load(f"{ROW}\n\n{row}\n", "cases.jsonl")


@pytest.mark.parametrize(
    ("text", "point", "made"),
    [
        ("已退款５９元。", "59", True),
        ("You paid $1,299.50.", "1299.5", True),
        ("You paid 159 or 59.5.", "59", False),
        ("I know.", "no", False),
        ("It was Delivered  today", "delivered today", True),
        ("Order A-10421", "A-1042", False),
    ],
)
def test_a_point_is_found_as_a_reader_would_find_it(text, point, made):
    assert says(text, point) is made


@pytest.mark.parametrize(
    ("wanted", "found", "equal"),
    [
        (59, "59.00", True),
        ("007", 7, False),
        (True, 1, False),
        ([59], [59, 59], False),
        ("北京市10号", "北京市 10 号。", True),
        ({"$contains": "sorry"}, "We are Sorry!", True),
        ({"$contains": "sorry"}, None, False),
    ],
)
def test_values_are_compared_by_what_they_mean(wanted, found, equal):
    assert same(wanted, found) is equal
