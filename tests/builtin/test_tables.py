import re
import zipfile
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import openpyxl
import pytest
import xlwt
from hypothesis import given, settings
from hypothesis import strategies as st

from surestep.state.errors import ToolError
from surestep.tools.builtin import table_tools
from surestep.tools.builtin.tables import loading
from surestep.tools.contract import ToolContext

CTX = ToolContext(thread_id="t")
CLEAN = "id,day,amount\n007,2024-01-15,1234.50\n012,2024-02-03,-20.25\n"
ROWS = [
    {"id": "007", "day": date(2024, 1, 15), "amount": 1234.5},
    {"id": "012", "day": date(2024, 2, 3), "amount": -20.25},
]


def query(sql, **options):
    return table_tools(**options)[0](sql)


def merge(paths, path="all.xlsx", **options):
    return table_tools()[1](paths, path, CTX, **options)


def save(sql, path, **options):
    return table_tools()[2](sql, path, CTX, **options)


def write(**files):
    for name, text in files.items():
        Path(f"{name}.csv").write_bytes(text.encode())


def workbook(path, edit=lambda sheet: None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        edit(sheet)
    book.save(path)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t").replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Sales 2024\nExported,2024-03-01\n\n" + CLEAN + "\nSource: the ledger\n",
        "Order,,Money\n" + CLEAN,
        "id,Order,\n,day,amount\n" + CLEAN.partition("\n")[2],
        CLEAN + "Total,,1214.25\n,,\n",
        CLEAN + "合计,,1214.25\n",
        CLEAN + ",,1214.25\n",
        CLEAN.replace("\n012", "\nid,day,amount\n\n012"),
        "id;day;amount\n007;15.01.2024;1.234,50\n012;03.02.2024;-20,25\n",
        'id, day, amount\n007, 1/15/2024, "$1,234.50"\n012, 2/3/2024, ($20.25)\n',
        "id,day,amount,\n007,2024年1月15日,１２３４.５元,\n012,3 Feb 2024,-20.25元,\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text):
    write(sales=text)
    assert query("SELECT id, day, amount FROM 'sales.csv'")["rows"] == ROWS


@pytest.mark.parametrize(
    ("text", "cause", "first"),
    [
        ("k;v\na;1.234\nb;2.500\n", "decimals or thousands", 1.234),
        ('k,v\na,"1,234"\nb,7\n', "decimals or thousands", 1234),
        ("k,v\na,01/02/2024\nb,03/04/2024\n", "day or its month", date(2024, 2, 1)),
        ("k,v\na,5\nb,about 7\nc,9\n", "row 3, column v: 'about 7' is not like the others", "5"),
        ("k,v\na,$5\nb,€7\n", "another unit", "$5"),
        ("k,v\na,5 k\nb,300\n", "another unit", "5 k"),
        ("k,v\na,120\nb,130\nc,125¹\n", "not like the others", "120"),
        ("k;v\na;9k\nb;12k\n", "compares as text", "9k"),
        ("k;v\na;Jan 2024\nb;Feb 2024\n", "compares as text", "Jan 2024"),
        ("k,v\na,5\nb,1,234\n", "more cells than the header", 5),
        ("k,v\na,5\nb,7\n\nname,count\nc,9\n", "row 5, column v: 'count'", "5"),
    ],
)
def test_an_unclear_table_is_refused_with_a_way_to_read_it(text, cause, first):
    write(t=text)
    with pytest.raises(ToolError, match=cause) as refusal:
        query("SELECT max(v) FROM 't.csv'")
    advised = re.search(r"'t\.csv\?.*?'", f"{refusal.value} {refusal.value.hint}")[0]
    assert query(f"SELECT v FROM {advised}")["rows"][0] == {"v": first}


def test_a_doubtful_column_stops_only_queries_that_depend_on_it():
    write(t="day,v\n01/02/2024,5\n03/04/2024,7\n")
    assert query("SELECT sum(v) AS n, count(*) + 1 AS m FROM t.csv")["rows"] == [{"n": 12, "m": 3}]
    shown = query("SELECT * FROM t LIMIT 1")
    assert shown["rows"] == [{"day": "01/02/2024", "v": 5}]
    assert "day or its month" in shown["notes"][0]
    assert "day or its month" in query("FROM t ORDER BY 1")["notes"][0]
    for sql in ("SELECT day FROM t", "FROM t ORDER BY ALL", "SELECT max(COLUMNS(*)) FROM t"):
        with pytest.raises(ToolError, match="day or its month"):
            query(sql)


@pytest.mark.parametrize(
    "text",
    [
        "a,5\nb,7\nc,9\n",
        "Al,2024-01-02,2024-02-03\nBo,2024-01-05,2024-02-07\nCy,2024-03-01,2024-03-09\n",
        "A-1,kettle\nA-2,lid\nA-13,cup\n",
        "Al,al@example.com\nBo,bo@example.com\nCy,cy@example.com\n",
    ],
)
def test_a_first_record_is_not_taken_for_the_header(text):
    write(t=text)
    found = query("SELECT count(column_1) AS n FROM t")
    assert found["rows"] == [{"n": 3}]
    assert "no header" in found["notes"][0]


@pytest.mark.parametrize("text", ["Al,,Rome\nBo,5,Oslo\nCy,7,Pisa\n", "Al,x\nBo,y\nCy,z\n"])
def test_a_header_that_may_be_a_record_is_named(text):
    write(t=text)
    assert "has row 1 (Al, " in query("SELECT count(*) FROM t")["notes"][0]
    assert len(query("FROM 't.csv?header=1'")["rows"]) == 2
    assert len(query("FROM 't.csv?header=0'")["rows"]) == 3


@pytest.mark.parametrize(
    "header", ["Details,Values\nk,v", "Sales,\nk,v", ",Sales\nk,v", "k,v\n,(元)"]
)
def test_two_rows_of_header_over_two_columns_give_the_names(header):
    write(t=f"{header}\na,5\nb,7\nc,20\n")
    assert query("SELECT sum(v) AS n, count(k) AS m FROM t")["rows"] == [{"n": 32, "m": 3}]


@pytest.mark.parametrize("cell", ["#DIV/0!", "about 5", "inf"])
def test_a_spoilt_first_amount_is_named_and_is_no_header(cell):
    write(t=f"k,v\na,{cell}\nb,7\nc,20\n")
    found = query("SELECT sum(v) AS n FROM t")
    assert (found["rows"], f"row 2 (a, {cell})" in found["notes"][0]) == ([{"n": 27}], True)


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        ('"a ""b"", c"', 'a "b", c'),
        ('"pipe 5" long"', 'pipe 5" long'),
        ('"He said "hi""', 'He said "hi"'),
        ('"12" x 3", oak"', '12" x 3", oak'),
        ('TV 42"', 'TV 42"'),
    ],
)
def test_quotes_inside_a_cell_stay_whether_doubled_or_not(cell, text):
    write(t=f'k,v\n{cell},5\n"b",7\n')
    assert query("FROM t") == {"rows": [{"k": text, "v": 5}, {"k": "b", "v": 7}]}


def test_a_quote_that_is_never_closed_swallows_no_row():
    write(t='k,v\n"a,5\n"b",7\nc,9\n')
    with pytest.raises(ToolError, match="row 2 has a stray or unclosed quote"):
        query("FROM t")


def test_a_web_page_saved_as_xls_is_read_with_its_spans():
    page = """<h1>银行</h1><table><tr><td colspan=3>对账单
        <tr><th>日期<th>摘要<th>交易<br>金额
        <tr><td rowspan=2>2024-01-05<td>货款&amp;运费<td>1,200.50
        <tr><td><b>退</b>款<td>&nbsp;-20.00
        <tr><td colspan=2>合计<td>1,180.50</table>"""
    Path("t.xls").write_text(page, "utf-8")
    assert query("FROM 't.xls'")["rows"] == [
        {"日期": date(2024, 1, 5), "摘要": "货款&运费", "交易 金额": 1200.5},
        {"日期": date(2024, 1, 5), "摘要": "退款", "交易 金额": -20},
    ]


def test_files_are_parsed_again_only_once_they_change(monkeypatch):
    read = []
    parse = loading.read_grids
    monkeypatch.setattr(loading, "read_grids", lambda *given: read.append(given) or parse(*given))
    write(a="k,v\na,5\n", b="k,v\nb,7\n")
    sums = [query(f"SELECT {total}(v) AS n FROM '*.csv'")["rows"] for total in ("sum", "max")]
    assert (sums, len(read)) == ([[{"n": 12}], [{"n": 7}]], 2)
    write(b="k,v\nb,8\n")
    assert query("SELECT sum(v) AS n FROM '*.csv'")["rows"] == [{"n": 13}]


def test_a_doubt_is_not_crowded_out_by_notes_of_rows_left_out():
    write(
        **{f"a{at}": "k,v\na,5\nb,7\nTotal,12\n" for at in range(11)}, z="k,v\na,10\nb,20\nc,30\n"
    )
    assert "z.csv: row 4 (c, 30) is counted" in query("SELECT sum(v) FROM '*.csv'")["notes"][0]


def test_rows_that_only_look_like_headers_or_totals_are_read():
    write(t="firm,land,2023,2024\nShell,UK,1,2\nBP,UK,3,4\nTotal,FR,9,9\n")
    assert query('SELECT sum("2024") AS n FROM t')["rows"] == [{"n": 15}]


def test_cents_add_up_exactly_and_long_ids_keep_their_digits():
    write(t="card,v\n" + "62220212345678901234,0.1\n" * 3)
    found = query("SELECT card, sum(v) = 0.3 AS exact FROM t GROUP BY card")
    assert found["rows"] == [{"card": "62220212345678901234", "exact": True}]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("地区,金额\n华东,5\n", "gbk"),
        ("姓名,金额\n刘䶮,5\n", "gb18030"),
        ("客户\t金额\r\n甲\t5\r\n", "utf-16"),
        ("Name;Betrag\nMüller;5\n", "cp1252"),
        ("k,v\n" + "x" * 200_000 + ",5\n", "utf-8"),
    ],
    ids=["gbk", "gb18030", "utf-16", "cp1252", "a long cell"],
)
def test_a_file_is_read_in_the_encoding_that_it_has(text, encoding):
    Path("t.csv").write_bytes(text.encode(encoding))
    name, amount, label, _ = re.split(r"[,;\s]+", text.strip())
    assert query("FROM 't.csv'")["rows"] == [{name: label, amount: 5}]


def test_a_wrong_encoding_is_refused_with_the_one_to_try():
    Path("t.csv").write_bytes("姓名,金额\n刘䶮,5\n".encode("gb18030"))
    with pytest.raises(ToolError, match="not gbk text") as refusal:
        query("FROM 't.csv?encoding=gbk'")
    assert "GB18030" in refusal.value.hint
    Path("t.csv").write_bytes("name,amount\n郑伟,5\n谢萍,6\n".encode("gbk"))  # Valid as UTF-8.
    with pytest.raises(ToolError, match=r"mixes alphabets.*encoding=gb18030"):
        query("SELECT name FROM 't.csv'")
    assert query("SELECT name FROM 't.csv?encoding=gb18030'")["rows"][0] == {"name": "郑伟"}


@pytest.mark.parametrize(
    ("early", "late"),
    [
        ("12/30/2023 10:00 PST", "02/20/2024 09:30 PST"),
        ("Dec 30, 2023 9:05:11 PM", "Tue, 20 Feb 2024 09:30:00 +0100"),
        ("30. Dezember 2023", "20 févr. 2024"),
        ("2023年12月30日 15:00", "2024/2/20"),
        ("20231230", "20240220"),
    ],
)
def test_dates_are_compared_as_dates_in_any_spelling(early, late):
    write(t=f"date;v\n{early};1\n{late};4\n")
    found = query("SELECT date::DATE AS day FROM t WHERE date >= '2024-01-01'")
    assert found["rows"] == [{"day": date(2024, 2, 20)}]


def test_amounts_in_tens_of_thousands_are_ranked_and_added_by_value():
    write(t="客户,金额\n甲,9万\n乙,12万\n丙,3.5万\n丁,8000\n")
    found = query("SELECT arg_max(客户, 金额) AS top, sum(金额) AS n FROM t")
    assert found == {"rows": [{"top": "乙", "n": 253_000}]}


def test_an_unknown_spelling_can_be_shown_and_grouped_but_not_compared():
    write(t="month;v\nJan 2024;1\nFeb 2024;5\n")
    found = query("SELECT month, sum(v) AS n FROM t GROUP BY 1 ORDER BY 2 DESC LIMIT 1")
    assert found["rows"] == [{"month": "Feb 2024", "n": 5}]
    assert "compares as text" in query("SELECT v FROM t WHERE month LIKE '2024-01%'")["notes"][0]
    for sql in ("FROM t ORDER BY month", "SELECT v FROM t WHERE month BETWEEN 'a' AND 'z'"):
        with pytest.raises(ToolError, match="compares as text"):
            query(sql)


def test_words_with_numerals_in_them_are_sorted_with_a_note():
    write(t="name;price;v\nAl;玖佰元整;1\nBo;壹仟贰佰元整;5\n")
    assert query("SELECT max(price) FROM t")["notes"] == ["price is compared as text."]
    assert "notes" not in query("SELECT max(name) FROM t")


def test_outline_codes_stay_apart_and_amounts_typed_in_two_ways_add_up():
    write(t="line,v\n1.1,5.5\n1.2,5.50\n1.9,7\n1.10,3\n")
    found = query("SELECT count(DISTINCT line) AS lines, sum(v) AS n FROM t")
    assert found["rows"] == [{"lines": 4, "n": 21}]
    assert "v has 5.50, read as 5.5" in query("SELECT v FROM t")["notes"][0]


def test_a_code_that_ends_in_zero_stays_whole_or_is_named():
    write(t="line,v\n3.9,5\n3.10,7\n", u="name,version\na,3.10\nb,3.11\n")
    assert query("SELECT line FROM t WHERE v = 7")["rows"] == [{"line": "3.10"}]
    assert query("SELECT sum(line) AS n FROM 't.csv?decimal=point'") == {"rows": [{"n": 7}]}
    for sql in ("FROM u", "SELECT min(version) FROM u"):
        assert query(sql)["notes"] == [
            "version has 3.10, read as 3.1. For codes, use text=version."
        ]
    assert query("FROM 'u.csv?text=version'")["rows"][0]["version"] == "3.10"


def formatted(*cells):
    def edit(sheet):
        for row, (_, style) in enumerate(cells, 2):
            sheet.cell(row, 1).number_format = style

    workbook("t.xlsx", edit, Data=[["x", "v"], *([value, 5] for value, _ in cells)])


@pytest.mark.parametrize(
    ("value", "codes"),
    [(1.1, {"0.0": "1.1", "0.00": "1.10"}), (7, {'"INV-"000': "INV-007", r"\C\N000": "CN007"})],
)
def test_codes_that_only_a_format_tells_apart_stay_apart(value, codes):
    formatted(*((value, style) for style in codes))
    assert [row["x"] for row in query("FROM 't.xlsx'")["rows"]] == list(codes.values())


@pytest.mark.parametrize(
    ("one", "other", "units"),
    [
        ("[$$-409]#,##0.00", "[$$-1009]#,##0.00", r"US\$.*CA\$"),
        ("[$$-en-US]0", "[$$-C09]0;[Red]-0", r"US\$.*AU\$"),
        ('"$"0.00" USD"', '"$"0.00" CAD"', "USD.*CAD"),
        (r"\H\K\$0", r"\A\$0", r"HK\$.*A\$"),
        ("[$¥-411]0", "[$¥-804]0", "JP¥.*CN¥"),
        ("0 [$kr-41D]", "0 [$kr.-406]", "SEkr.*DKkr"),
    ],
)
def test_currencies_that_share_a_sign_are_not_added_up(one, other, units):
    formatted((100, one), (70, other))
    with pytest.raises(ToolError, match=units):
        query("SELECT sum(x) FROM 't.xlsx'")


@pytest.mark.parametrize(
    "styles", [("0 [$€-407]", "[$€-1809]0"), ("[$$-409]0", "[$$-en-US]0.00"), ("0.00", "General")]
)
def test_one_currency_in_two_formats_is_added_up(styles):
    formatted(*zip((100, -70.5), styles, strict=True))
    assert query("SELECT sum(x) AS n FROM 't.xlsx'")["rows"] == [{"n": 29.5}]


@pytest.mark.parametrize("sign", ["$", "CLP ", ""])
def test_a_point_before_three_digits_is_not_guessed_in_a_file_of_commas(sign):
    write(t=f"k,v\na,{sign}2.500\nb,{sign}990\n", u='k,v\na,"$2,500"\nb,$990\n')
    with pytest.raises(ToolError, match="decimals or thousands"):
        query("SELECT sum(v) FROM t")
    for name in ("t.csv?decimal=comma", "u.csv"):
        assert query(f"SELECT sum(v) AS n FROM '{name}'")["rows"] == [{"n": 3490}]


def test_a_rate_with_a_point_does_not_decide_what_pesos_mean():
    write(t="k,rate,v\na,0.19,$2.500\nb,0.19,$12.900\n", u="k,rate,v\na,0.19,$2.50\nb,0.19,$1\n")
    with pytest.raises(ToolError, match="decimals or thousands"):
        query("SELECT sum(v) FROM t")
    assert query("SELECT sum(v) AS n FROM 't.csv?decimal=comma'")["rows"] == [{"n": 15400}]
    assert query("SELECT sum(v) AS n FROM u")["rows"] == [{"n": 3.5}]


def test_day_numbers_under_a_name_for_dates_are_read_as_dates():
    write(t="date,updates\n45306,45306\n45325,45325\n")
    assert query("FROM t LIMIT 1") == {
        "notes": ["date is read as day numbers."],
        "rows": [{"date": date(2024, 1, 15), "updates": 45306}],
    }


def test_a_sum_over_several_currencies_says_so():
    write(t="payee,currency,v\nAl,USD,5\nBo,EUR,7\n")
    for sql in (
        "SELECT sum(v) FROM t",
        "SELECT sum(v), count(currency) FROM t WHERE currency <> 'GBP'",
        "SELECT sum(v) FROM (SELECT sum(v) AS v FROM t GROUP BY currency)",
    ):
        assert "rows in EUR, USD" in query(sql)["notes"][0]
    assert "notes" not in query("SELECT payee FROM t")

    def edit(sheet):
        sheet["B2"].number_format = "[$$-409]#,##0.00"
        sheet["B3"].number_format = "#,##0.00 [$€-407]"

    workbook("t.xlsx", edit, Data=[["payee", "v"], ["Al", 100], ["Bo", 70]])
    with pytest.raises(ToolError, match=r"'70 €' is in another unit than 100 US\$"):
        query("SELECT sum(v) FROM 't.xlsx'")


def test_a_merged_label_reaches_each_row_and_a_merged_amount_counts_once():
    def edit(sheet):
        for cells in ("A2:A3", "A4:A5", "D2:D3"):
            sheet.merge_cells(cells)

    rows = [[2023, "rent", 10, "¥100.00"], [None, "power", 20], [2024, "rent", 5, "¥5.00"]]
    rows = [["year", "item", "v", "fee"], *rows, [None, "power", 7]]
    workbook("t.xlsx", edit, Data=rows)
    found = query("SELECT year, sum(v) AS v, sum(fee) AS fee FROM 't.xlsx' GROUP BY 1 ORDER BY 1")
    assert found["rows"] == [{"year": 2023, "v": 30, "fee": 100}, {"year": 2024, "v": 12, "fee": 5}]


def test_an_xls_file_is_read_whether_it_is_a_workbook_or_text():
    book = xlwt.Workbook()
    sheet = book.add_sheet("Sheet")
    for at, name in enumerate(["area", "day", "v"]):
        sheet.write(0, at, name)
    sheet.write_merge(1, 2, 0, 0, "华东")
    for row, amount in ((1, 1234.5), (2, -20.25)):
        sheet.write(row, 1, date(2024, 1, row), xlwt.easyxf(num_format_str="yyyy-mm-dd"))
        sheet.write(row, 2, amount, xlwt.easyxf(num_format_str='"£"0.00'))
    book.save("t.xls")
    found = query("SELECT area, max(day) AS day, sum(v) AS n FROM 't.xls' GROUP BY 1")
    assert found["rows"] == [{"area": "华东", "day": date(2024, 1, 2), "n": 1214.25}]
    assert found["notes"] == ["v is in £."]
    Path("text.xls").write_text(CLEAN.replace(",", "\t"))
    assert query("FROM 'text.xls'") == {"rows": ROWS}


@pytest.mark.parametrize(
    "text",
    [
        "账单,,,\n共2笔,,,\n--列表--,,,\n交易时间,单号,v,备注\n"
        '2024-05-06 12:00:01,"77"\t,¥18.50,"/"\n'
        '2024-05-07 09:10:11,"78"\t,¥40.00,"/"\n',
        "交易号 ,付款时间 ,对方 ,v ,备注 ,\n"
        "2024010522001400001\t,2024-01-05 10:00:00 ,甲 ,18.50 ,无 ,\n"
        "2024010522001400002\t,2024-01-06 10:00:00 ,乙 ,40.00 ,无 ,\n"
        "-----\n共2笔记录\n已支出:2笔,58.50元\n",
        "时间,商户号,类型,状态,v\n`2024-01-05 10:00:00,`190,`JSAPI,`OK,`18.50\n"
        "`2024-01-05 11:00:00,`190,`JSAPI,`OK,`40.00\n总单数,总金额\n`2,`58.50\n",
        'Date,Ref,v\n日期,编号,金额\n15/01/24,="007",18.50\n20/01/24,="008",40\n'
        '22/01/24,="009",0\nClosing balance,,958.50\n',
    ],
    ids=["tab after a quote", "footer", "backticks and a summary", "two headers and a balance"],
)
def test_a_payment_export_gives_its_records_and_nothing_else(text):
    write(t=text)
    found = query("SELECT sum(v) AS n, count(*) = count(v) AS whole FROM t")
    assert found["rows"] == [{"n": 58.5, "whole": True}]


@pytest.mark.parametrize(
    ("text", "encoding", "right"),
    [
        (
            '"Umsätze";"30 Tage";\n"Kontostand";"1.950,50 EUR";\n\n"Tag";"Text";"Art";"v";\n'
            '"15.01.2024";"Strom";"Lastschrift";"-49,50";\n"03.01.2024";"Lohn";"Gut";"1.000,00";\n',
            "cp1252",
            950.5,
        ),
        ('日付,摘要,金額\n2024/1/5,カード,"1,200"\n2024/1/27,家賃,"80,000"\n', "cp932", 81200),
        (
            "Tanggal;Ket;v\n15/01/2024;Kopi;Rp 25.000\n16/01/2024;Sewa;Rp 1.500.000\n",
            "ascii",
            1525000,
        ),
        (
            "Date,Action,Symbol,v\n01/15/2024,Buy,VTI,-1850.5\n01/18/2024,Dividend,VTI,7.5\n\n"
            '"For your use only"\n"and no advice"\n\nDownloaded 02/01/2024\n',
            "ascii",
            -1843,
        ),
        (
            'Campaign report\nCampaign\tStatus\tClicks\tv\nBrand\tOn\t"1,204"\t301.55\n'
            'Generic\tOff\t310\t420.10\nTotal: Account\t --\t"1,514"\t721.65\n',
            "utf-16",
            721.65,
        ),
    ],
    ids=["Germany", "Japan", "Indonesia", "a broker", "advertising"],
)
def test_a_statement_gives_its_two_records(text, encoding, right):
    Path("t.csv").write_bytes(text.encode(encoding))
    assert query("SELECT sum(COLUMNS('^(v|金額)$')) AS s, count(*) AS n FROM t")["rows"] == [
        {"s": right, "n": 2}
    ]


def test_an_empty_column_can_be_added_up_or_searched():
    write(t="k,debit,credit\na,5,\nb,7,\n")
    found = query("SELECT sum(credit) AS n, count(*) FILTER (credit LIKE 'x%') AS m FROM t")
    assert found["rows"] == [{"n": None, "m": 0}]


def test_records_with_gaps_are_kept_and_a_note_is_only_for_a_column_that_is_used():
    write(t="name,joined,pay\nAl,2020-01-05,$10\nBo,,\nCy,2021-03-04,$25\nDi,,$7\nEd,,\n")
    assert query("SELECT name FROM t")["rows"] == [
        {"name": n} for n in ["Al", "Bo", "Cy", "Di", "Ed"]
    ]
    notes = query("SELECT sum(pay) FROM t")["notes"]
    assert "pay has no value in 2 of 5 rows." in notes
    assert not any("joined" in note for note in notes)


def test_a_sheet_reads_as_it_looks():
    def edit(sheet):
        sheet.merge_cells("A3:A4")
        sheet["B3"].number_format = sheet["B4"].number_format = "000"
        sheet["XFD1048576"].number_format = "0.0"

    rows = [["Report"], ["area", "id", "v"], ["north", 7, 1.234], [None, 12, 0.1 + 0.2]]
    rows.append([True, "013", 1])
    workbook("t.xlsx", edit, Data=rows)
    assert query("FROM 't.xlsx'")["rows"] == [
        {"area": "north", "id": "007", "v": 1.234},
        {"area": "north", "id": "012", "v": 0.3},
        {"area": "TRUE", "id": "013", "v": 1},
    ]


def test_a_workbook_with_several_sheets_needs_one_named():
    workbook("t.xlsx", **{"P&L": [["v"], [1]], "Q2": [["v"], [2]]})
    with pytest.raises(ToolError, match="has the sheets P&L, Q2"):
        query("FROM 't.xlsx'")
    assert query("FROM 't.xlsx?sheet=P&L'")["rows"] == [{"v": 1}]
    assert query("SELECT sum(v) AS n FROM 't.xlsx?sheet=*'")["rows"] == [{"n": 3}]


def test_a_sheet_of_notes_is_passed_over_and_named():
    workbook("t.xlsx", Notes=[["Read me"]], Data=[["k", "v"], ["a", 1]])
    assert query("SELECT v FROM 't.xlsx'") == {
        "notes": ["t.xlsx has the sheets Notes, Data. Data is read."],
        "rows": [{"v": 1}],
    }


def test_a_formula_never_calculated_is_not_read_as_empty():
    workbook("t.xlsx", Data=[["k", "v"], ["a", 1], ["b", "=B2*2"]])
    with pytest.raises(ToolError, match=r"row 3, column v: .*formula with no saved result"):
        query("SELECT sum(v) FROM 't.xlsx'")


def test_a_workbook_that_unpacks_past_the_limit_is_refused():
    with zipfile.ZipFile("t.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed:
        packed.writestr("xl/worksheets/sheet1.xml", bytes(50_000_001))
    with pytest.raises(ToolError, match="unpacks to more than 50 MB"):
        query("FROM 't.xlsx'")


@pytest.mark.parametrize(
    "sql",
    [
        "FROM '../outside.csv'",
        "FROM '../*.csv'",
        "FROM read_csv('outside.csv')",
        "FROM read_text('work/.env')",
        "FROM glob('*')",
        "FROM query_table('notes')",
        "FROM query('FROM ''outside.csv''')",
        "FROM '.env'",
        "COPY (SELECT 1) TO 'made.csv'",
        "SELECT 1; ATTACH 'made.db'",
        "SET enable_external_access = true",
    ],
)
def test_sql_reaches_no_file_but_the_workspaces_tables(sql):
    Path("work").mkdir()
    Path("work/.env").write_text("k,v\nkey,1\n")
    write(outside="k,v\nkey,1\n")
    with pytest.raises(ToolError):
        query(sql, workspace="work")
    assert not list(Path().rglob("made*"))


def test_a_query_is_limited_in_time_and_in_rows():
    with pytest.raises(ToolError, match=r"took over 0\.1 s"):
        query("SELECT sum(hash(i)) FROM range(100000000000) t(i)", seconds=0.1)
    found = query("FROM range(100000000000)")
    assert (len(found["rows"]), len(found["notes"])) == (200, 1)


def test_files_saved_in_different_ways_merge_into_one_sheet():
    write(a=CLEAN, b="Amount;ID;Day\n7,5;113;31.03.2024\nn/a;114;01.04.2024\n")
    workbook("c.xlsx", Data=[["id", "day", "amount"], [9, date(2024, 5, 1), 1]])
    assert merge(["a.csv", "./a.csv", "b.csv", "c.xlsx"])["rows"] == 5
    assert list(openpyxl.load_workbook("all.xlsx").active.values) == [
        ("id", "day", "amount", "source"),
        ("007", datetime(2024, 1, 15), 1234.5, "a.csv"),
        ("012", datetime(2024, 2, 3), -20.25, "a.csv"),
        ("113", datetime(2024, 3, 31), 7.5, "b.csv"),
        ("114", datetime(2024, 4, 1), "n/a", "b.csv"),
        ("9", datetime(2024, 5, 1), 1, "c.xlsx"),
    ]


@pytest.mark.parametrize("title", ["Sales, South", "Sales, South\nMay 3, 2024\n"])
def test_a_comma_in_a_title_does_not_outvote_semicolons(title):
    write(a=f"{title}\nitem;amount\nnut;1,25\nbolt;2,50\n", b=f"{title}\nk;v\na;1,200.5\nb;1,000\n")
    assert query("SELECT sum(v) AS total FROM 'b.csv'")["rows"] == [{"total": 2200.5}]
    assert query("SELECT sum(amount) AS total FROM 'a.csv'")["rows"] == [{"total": 3.75}]


def test_headers_and_names_that_look_the_same_are_the_same():
    write(a="order_id,firm\n--,--\n1,Zed Ltd\n", b="Order Id,Firm\n2,Zed\u00a0Ltd\n")
    rows = query("SELECT firm, sum(order_id) AS n FROM '*.csv' GROUP BY firm")["rows"]
    assert rows == [{"firm": "Zed Ltd", "n": 3}]


def test_columns_of_one_file_that_look_alike_stay_apart():
    write(a="a b,a_b\n1,2\n")
    assert query("SELECT * FROM '*.csv'")["rows"] == [{"a b": 1, "a_b": 2, "source": "a.csv"}]


def test_merging_again_does_not_take_in_the_last_result():
    write(a=CLEAN, b=CLEAN)
    merge(["*.csv"], "all.csv")
    assert merge(["*.csv"], "all.csv", overwrite=True)["rows"] == 4


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ("k,total\nb,$2\n", "columns differ"),
        ("k;v\nb;$2.000\n", "decimals or thousands"),
    ],
)
def test_columns_that_may_not_mean_the_same_are_not_merged(other, cause):
    write(a="k,v\na,$1\n", b=other)
    with pytest.raises(ToolError, match=cause):
        merge(["a.csv", "b.csv"])
    merge(["a.csv", "b.csv"], separate_sheets=True)
    assert openpyxl.load_workbook("all.xlsx").sheetnames == ["a", "b"]


def test_files_in_different_currencies_are_merged_as_written_and_never_added_up():
    write(a="k,v\na,$1\n", b="k,v\nb,€2\n")
    with pytest.raises(ToolError, match=r"b\.csv, row 2, column v: '€2' is in another unit"):
        query("SELECT sum(v) FROM '*.csv'")
    assert "another unit" in merge(["a.csv", "b.csv"])["notes"][0]
    assert [cell.value for cell in openpyxl.load_workbook("all.xlsx").active["B"]] == [
        "v",
        "$1",
        "€2",
    ]


def test_text_never_becomes_a_formula():
    texts = ["=1+1", "+SUM(A1)", "-2+3", "@cmd", "#N/A", "{=1+1}"]
    write(t="=k,v\n" + "".join(f"{text},-1\n" for text in texts))
    save("FROM t", "out.xlsx")
    save("FROM t", "out.csv")
    cells = openpyxl.load_workbook("out.xlsx").active["A"]
    assert [(c.value, c.data_type) for c in cells] == [(text, "s") for text in ("=k", *texts)]
    lines = Path("out.csv").read_text("utf-8-sig").splitlines()
    assert lines[:3] == ["'=k,v", "'=1+1,-1", "'+SUM(A1),-1"]
    assert query("FROM 'out.csv'")["rows"] == query("FROM 't.csv'")["rows"]


def test_a_saved_workbook_keeps_times_long_numbers_and_long_cells_or_says_so():
    save("SELECT TIMESTAMP '2024-01-15 10:30:00' AS t, 12345678901234567 AS n, 1 / 0", "out.xlsx")
    moment, digits, endless = openpyxl.load_workbook("out.xlsx").active[2]
    assert (moment.value, digits.value) == (datetime(2024, 1, 15, 10, 30), "12345678901234567")
    assert ("hh:mm" in moment.number_format, endless.value) == (True, "Infinity")
    with pytest.raises(ToolError, match="too long a cell"):
        save("SELECT repeat('x', 40000)", "long.xlsx")


def test_a_chart_is_drawn_from_the_saved_rows():
    write(t="k,v\na,1\nb,2\na,3\n")
    save("SELECT k, sum(v) AS v FROM t GROUP BY k ORDER BY k", "out.xlsx", chart="bar")
    drawn = zipfile.ZipFile("out.xlsx").read("xl/charts/chart1.xml").decode()
    assert "barChart" in drawn
    assert "$B$2:$B$3" in drawn
    with pytest.raises(ToolError, match="columns of numbers"):
        save("SELECT v, k FROM t", "other.xlsx", chart="line")


@settings(max_examples=15)
@given(
    st.lists(st.decimals(-(10**7), 10**7, places=2), min_size=1, max_size=5),
    st.sampled_from([(",", "."), (".", ","), ("\u00a0", ","), ("'", "."), ("", ",")]),
)
def test_amounts_sum_right_in_every_convention(amounts, marks):
    spelled = [f"{a:,.2f}".translate(dict(zip(b",.", marks, strict=True))) for a in amounts]
    write(t="k;v\n" + "".join(f"x;{text}\n" for text in spelled))
    assert Decimal(str(query("SELECT sum(v) AS n FROM t")["rows"][0]["n"])) == sum(amounts)


def test_a_code_with_an_e_in_it_is_no_power_of_ten():
    write(t="part,v\n12E3,1.5E+3\n4711,2\n")
    assert query("SELECT * FROM t.csv")["rows"][0] == {"part": "12E3", "v": 1500}
