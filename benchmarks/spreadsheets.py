"""The CPU time and memory of one sum by `query_tables`, beside pandas, at two sizes.

    pip install pandas && python benchmarks/spreadsheets.py [--rows 20000]

Each reading is made in a process of its own, after its imports and a run on a small file.
"""

import argparse
import csv
import random
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime, timedelta
from multiprocessing import get_context
from pathlib import Path


def write(path: Path, height: int) -> None:
    """A bank statement of six columns."""
    dice, rows = random.Random(0), [["time", "reference", "payee", "kind", "amount", "balance"]]
    balance = 0.0
    for number in range(height):
        amount = dice.randint(-90_000, 90_000) / 100
        balance = round(balance + amount, 2)
        moment = datetime(2024, 1, 1) + timedelta(seconds=97 * number)
        payee, kind = f"Shop {dice.randrange(500)}", dice.choice(["card", "transfer"])
        rows.append([moment, f"TX-{number}", payee, kind, amount, balance])
    if path.suffix == ".csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows(rows)
    else:
        import openpyxl

        sheet = (book := openpyxl.Workbook(write_only=True)).create_sheet()
        for row in rows:
            sheet.append(row)
        book.save(path)


def surestep(path: Path) -> float:
    from surestep.tools.builtin import table_tools

    sql = f"SELECT sum(amount) AS n FROM '{path.name}' WHERE time >= '2024-01-02'"
    return table_tools(path.parent)[0](sql)["rows"][0]["n"] or 0


def pandas(path: Path) -> float:
    import pandas

    read = pandas.read_csv if path.suffix == ".csv" else pandas.read_excel
    table = read(path, parse_dates=["time"])
    return round(table.amount[table.time >= "2024-01-02"].sum(), 2)


def measure(subject: str, path: Path) -> tuple[float, float, float, float]:
    """The sum, seconds of CPU, the megabytes by which the peak grew, and a repeat's seconds."""
    globals()[subject](path.with_stem("small"))
    began, peak = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    total = globals()[subject](path)
    ended, grown = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak
    globals()[subject](path)
    return total, ended - began, grown / 1024, time.process_time() - ended


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000)
    rows = parser.parse_args().rows
    sizes = [(".csv", rows), (".csv", 10 * rows), (".xlsx", rows // 5), (".xlsx", 2 * rows)]
    pool = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, pool:
        for suffix, height in sizes:
            path = Path(folder, f"statement{suffix}")
            pool.submit(write, path.with_stem("small"), 10).result()
            pool.submit(write, path, height).result()
            ours, theirs = (pool.submit(measure, s, path).result() for s in ("surestep", "pandas"))
            if ours[0] != theirs[0]:
                raise SystemExit(f"The sums differ: {ours[0]} and {theirs[0]}.")
            print(
                f"{suffix} {height:,} rows: {ours[1]:.2f} s, {ours[2]:.0f} MB, "
                f"again {ours[3]:.2f} s; "
                f"pandas {theirs[1]:.2f} s, {theirs[2]:.0f} MB; {ours[1] / theirs[1]:.1f} times"
            )


if __name__ == "__main__":
    main()
