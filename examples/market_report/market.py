"""The form of the report, and the check that holds each figure against its source."""

import re
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from surestep import Run

SOURCES = Path(__file__).parent / "sources"


class Figure(BaseModel):
    value: float | Literal["unknown"]
    source: str | None = Field(default=None, description="The name of the file that gives it.")


class Company(BaseModel):
    name: str
    revenue: Figure = Field(description="In millions of euros.")
    employees: Figure


class Report(BaseModel):
    companies: list[Company] = Field(min_length=6)
    summary: str


def is_sourced(run: Run) -> bool | str:
    """Each company is in the files once, and each figure is on a line of its source with it."""
    files = {path.name: path.read_text(encoding="utf-8") for path in SOURCES.iterdir()}
    register = {line.partition(",")[0] for line in files["register.csv"].splitlines()[1:]}
    for company in run.output.companies:
        if company.name not in register:
            return f"{company.name} is listed twice, or is not in register.csv."
        register.remove(company.name)
        for figure in (company.revenue, company.employees):
            lines = files.get(figure.source, "").splitlines()
            about = " ".join(line for line in lines if company.name in line)
            if figure.value not in ("unknown", *map(float, re.findall(r"\d+(?:\.\d+)?", about))):
                return (
                    f"{figure.source or 'No source'} does not give {figure.value:g} for "
                    f'{company.name}. Name the file that does, or write "unknown".'
                )
    return True
