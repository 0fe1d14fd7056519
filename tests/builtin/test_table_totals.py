"""Totals are found by arithmetic, and rows that only happen to add up are kept."""

import csv
import io
import random
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

import pytest

from surestep.tools.builtin import table_tools

LABELS = ["", "", "Total", "合计", "Insgesamt", "总金额", "All regions", "Yhteensä", "TOTAL DUE"]
NAMES = ["Al", "Bo", "Cy", "Di", "Ed", "Flo", "Gus", "Hal", "甲公司", "乙公司", "Zoë"]


def total(text, encoding="utf-8"):
    Path("t.csv").write_bytes(text.encode(encoding))
    found = table_tools()[0]("SELECT sum(amount) AS s FROM 't.csv'")
    return Decimal(str(found["rows"][0]["s"])), found.get("notes", [])


@pytest.mark.parametrize(
    ("text", "right", "left_out"),
    [
        ("客户,amount\n甲,120.5\n乙,200\n丙,79.5\n总金额,400\n", "400", 1),
        ("地区,amount\n合计,350\n北京,100\n上海,200\n天津,50\n", "350", 1),
        ("k,currency,amount\nAl,USD,100.33\nBo,USD,200.33\nTotal,USD,300.67\n", "300.66", 1),
        ("r,k,amount\nN,Al,100\nN,Bo,200\n,,300\nS,Cy,50\nS,Di,70\n,,120\n", "420", 2),
        ("r,k,amount\nN,Al,100\nN,Bo,200\nN,,300\nS,Cy,50\nS,,50\n,,350\n", "350", 3),
        ("k,amount\nNorth,300\nAl,100\nBo,200\nSouth,120\nCy,50\nDi,70\n", "420", 2),
        ("k,amount\na,1\nb,2\nNorth total,3\nc,4\nd,5\nSouth total,9\nGrand total,12\n", "12", 3),
        ("k,amount\nnuts,100\nbolts,50\nSubtotal,150\nVAT,30\nTotal,180\n", "180", 2),
        ("day,k,amount\n2024-01-05,a,12.10\n2024-01-05,b,86.35\n2024-01-05,,98.45\n", "98.45", 1),
        (
            "k,qty,amount\nDig,,2300\na,10,500\nb,12,1800\nWall,,4150\nc,9,4000\nd,3,150\n",
            "6450",
            2,
        ),
        (
            "day,k,amount\n2024-01-05,a,12.10\n2024-01-06,b,86.35\n2024-01-31,Total,98.45\n",
            "98.45",
            1,
        ),
        ("k,amount\nMiete,100\nStrom,200\nWasser,50\nAusgaben,350\n", "350", 1),
        ("k,amount\na,5\nb,7\nTotal,13\n", "12", 1),
        (
            "day,k,amount\n2024-03-31,March,1893.47\n2024-03-02,Rent,1200\n"
            "2024-03-09,Food,412.35\n2024-03-20,Fuel,281.12\n",
            "1893.47",
            1,
        ),
        (
            "day,k,amount\n2024-03-04,Dig,7.5\n2024-03-05,Dig,8\n2024-03-06,Wall,6.25\n"
            "2024-03-08,Week 10,21.75\n2024-03-11,Wall,8\n2024-03-12,Wall,4.5\n"
            "2024-03-15,Week 11,12.5\n",
            "34.25",
            2,
        ),
        (
            "日期,摘要,amount\n2024-01-05,货款,1200.50\n2024-01-20,货款,880\n"
            "2024-01-31,本月合计,2080.50\n2024-02-09,货款,410.25\n2024-02-29,本月合计,410.25\n"
            "2024-02-29,本年累计,2490.75\n",
            "2490.75",
            3,
        ),
        ("no,k,amount\n1,Al,10.25\n2,Bo,7.10\n3,Cy,3.99\n4,Everyone,21.34\n", "21.34", 1),
    ],
)
def test_totals_are_left_out_and_named_wherever_they_stand(text, right, left_out):
    found, notes = total(text)
    assert found == Decimal(right)
    assert ["left out as a total" in note for note in notes] == [True] * left_out


@pytest.mark.parametrize(
    ("text", "right"),
    [
        ("k,amount\nAl,10\nBo,20\nCy,30\nDi,45\n", 105),
        ("k,amount\nAl,5\nBo,5\nCy,5\nDi,5\n", 20),
        ("day,k,amount\n2024-01-01,Al,10\n2024-01-02,Bo,20\n2024-01-03,Cy,30\n", 60),
        ("k,a,b,amount\nAl,4,9,1.25\nBo,7,2,3.17\nCy,5,6,4.42\n", Decimal("8.84")),
        ("id,k,amount\n1,Al,17\n2,Bo,5\n3,Cy,8\n", 30),
        ("r,k,amount\nNorth,Al,100\n,Bo,100\n,Cy,70\nSouth,Di,5\n", 275),
    ],
)
def test_rows_that_add_up_by_chance_are_counted_with_no_note(text, right):
    assert total(text) == (right, [])


def test_a_doubtful_row_is_counted_with_a_note_and_keep_has_the_last_word():
    found, (note,) = total("k,amount\nAl,10\nBo,20\nCy,30\n")
    assert (found, "row 4 (Cy, 30) is counted, but may be a total" in note) == (60, True)
    total("k,amount\nMiete,100\nStrom,200\nWasser,50\nAusgaben,350\n")
    assert table_tools()[0]("SELECT sum(amount) AS s FROM 't.csv?keep=5'") == {"rows": [{"s": 700}]}


def till_roll(days, wrong=0):
    """Dated sales of very unequal sizes with each day's total, and their sum."""
    dice, text, true = random.Random(1), "day,k,amount\n", 0
    for day in range(days):
        when = date(2024, 1, 1) + timedelta(day)
        sales = [Decimal(int(dice.lognormvariate(7, 1.5)) + 1) / 100 for _ in range(20)]
        text += "".join(f"{when},Shop {dice.randrange(300)},{sale}\n" for sale in sales)
        text += f"{when},Close,{sum(sales) + wrong * (day == 0)}\n"
        true += sum(sales)
    return text, true


def test_every_dated_subtotal_of_a_long_table_is_found():
    text, true = till_roll(150)
    assert total(text)[0] == true


def test_a_section_that_does_not_add_up_hides_no_later_total():
    text, _ = till_roll(30, wrong=5000)
    assert ",64,85,106," in total(text)[1][0]


@pytest.mark.parametrize(
    ("text", "counted", "row"),
    [
        (
            "j,account,amount\n1a,Goods,100.25\n1a,VAT,19.05\n1a,Owed,119.30\n1b,Rent,9\n",
            "247.6",
            4,
        ),
        ("day,k,amount\n2024-01-01,a,5\n2024-01-02,b,-2\n2024-01-03,c,9\n,Money in,14\n", "26", 5),
        ("k,amount\na,100.25\nb,200\nc,51.25\nSumme,351.5\nMittelwert,117.17\n", "468.67", 6),
        ("day,k,amount\n2024-01-01,Shell,10\n2024-01-02,Total,45\n2024-01-03,BP,20\n", "75", 3),
        ("id,k,amount\nS1,Al,88\nS2,Bo,76\nS3,Cy,97\n,平均分,87\n", "348", 5),
        ("k,amount\nRent,900\nof which garage,80\nFood,310\n", "1290", 3),
        ("k,amount,paid\na,41,5289\nof which free,2,0\nb,6,2094\nHouse,47,7383\n", "49", 3),
        ("k,amount\na,10.15\nb,22.40\nÜbertrag,32.55\nÜbertrag,32.55\nc,8.2\n,40.75\n", "73.3", 5),
    ],
    ids=["entry", "no date", "after a total", "a word", "a mean", "a part", "unpaid", "carried"],
)
def test_a_row_that_is_not_proven_a_total_is_counted_and_named(text, counted, row):
    found, notes = total(text)
    assert found == Decimal(counted)
    assert f"row {row} " in notes[0]
    assert "may be a total" in notes[0]


@pytest.mark.parametrize(
    ("text", "named", "right"),
    [
        ("Miete,100\ndavon Garage,20\nStrom,200\nWasser,50\nAusgaben,350\n", [3, 6], 350),
        ("Ausgaben,-350\nMiete,-100\nGarage,-20\nKeller,-35\nStrom,-250\n", [2, 4, 5], -350),
        ("a,100.25\nof which b,20.10\nc,75.31\nNord,175.56\nd,900\n", [3, 5], 1075.56),
        ("a,356.8\nb,120\nc,88.4\n,445.2\nd,280\ne,165.5\nf,40\n,445.5\n", [3, 5, 8, 9], 890.7),
    ],
)
def test_a_total_that_passes_over_of_which_rows_is_named_with_them(text, named, right):
    _, notes = total(f"k,amount\n{text}")
    advised = f"'t.csv?skip={','.join(map(str, named))}'"
    assert advised in notes[-1]
    sql = f"SELECT sum(amount) AS s FROM {advised}"
    assert table_tools()[0](sql)["rows"] == [{"s": right}]


@pytest.mark.parametrize(
    ("text", "records"),
    [
        ("a,5\nb,-5\nTotal,0\n", 2),
        ("a,0\nb,0\nTotal,0\n", 2),
        ("a,120.55\nb,-100\nc,-20.55\nSaldo,0.00\n", 3),
        ("a,5\nb,-5\nSubtotal,0\nc,7\nd,2\nSubtotal,9\n", 4),
        ("a,0\nb,0\nc,0\nd,0\n", 4),
        ("a,5\nb,0\nc,7\nd,0\n", 4),
    ],
)
def test_a_total_of_zero_is_no_record_and_a_record_of_zero_is(text, records):
    total(f"k,amount\n{text}")
    assert table_tools()[0]("SELECT count(*) AS n FROM t")["rows"] == [{"n": records}]


def test_a_firm_with_total_in_its_name_keeps_its_repeated_payment():
    assert total("k,amount\nBP,7\nTotal Wine,20\nTotal Wine,20\nShell,9\n")[0] == 56


def random_table(dice):
    """A file's text, the true sum of its amounts, and whether it has "of which" rows."""
    step = dice.choice([Decimal("0.01"), Decimal("0.01"), Decimal(1), Decimal(50)])
    columns = [name for name in ("day", "region", "currency") if dice.random() < 0.4]
    columns = [*dice.sample([*columns, "name"], len(columns) + 1), "amount"]
    subtotals, grand = dice.choice([0, 0, 1, -1]), dice.choice([0, 1, 1, -1])
    lowest, dated = dice.choice([1, 1, -200]), dice.choice(["", "31/03/2024"])
    # With no total, only its words could tell a part from a record.
    part = dice.choice([None, None, None, "of which ", "其中：", "" if subtotals else None])
    rows, amounts = [], []

    def totalled(rows, side, amount):
        out = Decimal("0.01") * (step < 1 and dice.random() < 0.2)
        row = {"name": dice.choice(LABELS), "amount": amount + out, "day": dated}
        row |= {"currency": dice.choice(["", "EUR"])}
        return [*rows, row] if side > 0 else [row, *rows] if side else rows

    for region in ("North", "South", "East")[: dice.randint(2, 3)]:
        own = [step * (dice.randint(lowest, 900) or 1) for _ in range(dice.randint(2, 6))]
        like = {"region": region, "currency": "EUR", "day": f"{dice.randint(13, 28)}/03/2024"}
        group = [like | {"name": dice.choice(NAMES), "amount": amount} for amount in own]
        if part is not None:
            share = like | {"name": f"{part}Ivo", "amount": step * (max(own) / step // 3)}
            group.insert(own.index(max(own)) + 1, share)
        rows += totalled(group, subtotals, sum(own))
        amounts += own
    marks = dict(zip(b",.", dice.choice([",.", ".,", " ,"]), strict=True))
    table = [columns]
    for row in totalled(rows, grand, sum(amounts)):
        row["amount"] = f"{row['amount']:,.2f}".translate(marks)
        table.append([row.get(column, "") for column in columns])
    return saved(table, dice), sum(amounts), part is not None


def saved(table, dice):
    """A table as CSV or as a web page, perhaps under a title or a row of groups."""
    groups = ["Details", *[""] * (len(table[0]) - 2), "Values"]
    table = [*dice.choice([[], [], [["Statement, March"], []], [groups]]), *table]
    if dice.random() < 0.2:
        return "<table>" + "".join(f"<tr><td>{'<td>'.join(row)}" for row in table)
    csv.writer(text := io.StringIO(), delimiter=dice.choice(",;\t")).writerows(table)
    return text.getvalue().replace("Zoë", dice.choice(["Zoë", '"Zoë "Z" Roy"']))


def test_a_random_table_gives_its_true_sum_or_names_the_doubtful_row():
    dice, noted = random.Random(18), 0
    for _ in range(60):
        text, true, has_parts = random_table(dice)
        found, notes = total(text, dice.choice(["utf-8", "utf-8-sig", "utf-16"]))
        assert found == true or any("may be a total" in note for note in notes), text
        noted += found != true and not has_parts
    assert noted <= 4
