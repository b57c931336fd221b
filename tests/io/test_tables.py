import gzip
import json

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from napari_cellfate.common.errors import CellfateError
from napari_cellfate.io.tables import reader as tables
from napari_cellfate.io.tables.columns import find_column, get_column_unit
from napari_cellfate.io.tables.reader import read_table
from napari_cellfate.io.tables.writer import format_json, write_table

CLEAN = "id,area,note\n1,1200.5,5 µm é\n2,3.25,NA\n"
EXPECTED = {"id": [1, 2], "area": [1200.5, 3.25], "note": ["5 µm é", "NA"]}


@pytest.fixture
def read(tmp_path):
    def read_content(content, name="t.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, **options)

    return read_content


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        CLEAN.replace("1200.5", '"1,200.5"'),
        CLEAN.replace("\n1", "\n(n),(µm²),\n\n1") + ",,\n  \n",
        "My cells, day 3\n\nPixel size,0.5\n" + CLEAN,
        "sep=,\nCell,Shape,\n" + CLEAN,
        *(CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "cp1252")),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, content):
    assert read(content).to_dict("list") == EXPECTED


def test_other_containers(read):
    assert read(gzip.compress(CLEAN.encode()), "t.csv.GZ").to_dict("list") == EXPECTED
    assert read(CLEAN.replace(",", "\t"), "Results.xls").to_dict("list") == EXPECTED
    assert read(" a  b\n 1  2\n10 20 \n", "t.txt").to_dict("list") == {"a": [1, 10], "b": [2, 20]}
    assert read('"a"\t"b"\n"1"\t5\t6\n', "r.tsv")[["a", "b"]].to_numpy().tolist() == [[5, 6]]


def test_ids_stay_exact(read):
    table = read(f"a,b,c\n{2**62 + 1},{10**20},007\n,{10**20 + 1},7\n")
    assert table["a"][0] == 2**62 + 1
    assert table["b"].nunique() == 2
    assert read("c\n007\n7\n", as_text=True)["c"].tolist() == ["007", "7"]


def test_a_header_may_be_numbers_and_a_table_all_words(read):
    assert list(read(",1,2,3\n1,0,1,0\n2,1,0,0\n")) == ["column 1", "1", "2", "3"]
    assert read("source,target,weight\nA,B,\nB,C,3\n")["source"].tolist() == ["A", "B"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("1,2\n3,4\n", "no header"),
        ("a,b\n1,2\n3,4\n5", "cut short"),
        ("a,a\n1,2\n", "two columns named 'a'"),
        ('a,b\n1,"1,234"\n', "decimal comma or a thousands comma"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_cause(read, content, cause):
    with pytest.raises(CellfateError, match=f"t.csv.*{cause}"):
        read(content)


def test_a_compressed_file_is_refused_once_it_passes_the_limit(read, monkeypatch):
    monkeypatch.setattr(tables, "FIRST_READ_BYTES", 10)
    monkeypatch.setattr(tables, "MAX_TEXT_BYTES", 2**20)
    assert read(gzip.compress(CLEAN.encode()), "t.csv.gz").to_dict("list") == EXPECTED
    with pytest.raises(CellfateError, match="holds more than"):
        read(gzip.compress(b"1,2\n" * 2**20), "t.csv.gz")


def test_sheets(tmp_path):
    path = tmp_path / "book.xlsx"

    def write_workbook(*names, stray=False):
        with xlsxwriter.Workbook(path) as file:
            file.add_worksheet("Notes").write_column(0, 0, ["Read me", "please"])
            for number, name in enumerate(names):
                sheet = file.add_worksheet(name)
                for row, values in enumerate([["a", "b"], [number, 2]], 2):
                    sheet.write_row(row, 1, values)
            if stray:
                sheet.write(1_000_000, 16_000, "x")
        return path

    assert read_table(write_workbook("one")).to_dict("list") == {"a": [0], "b": [2]}
    with pytest.raises(CellfateError, match="several sheets: one, two"):
        read_table(write_workbook("one", "two"))
    assert read_table(path, sheet="two")["a"][0] == 1
    with pytest.raises(CellfateError, match="stray"):
        read_table(write_workbook("one", stray=True))


def test_columns_are_found_in_any_spelling(read):
    table = read("Track ID,X (µm),time_min,max,y\n,,,,(nm)\n1,2,3,4,5\n")
    found = [find_column(table, names) for names in (["track_id"], ["x"], ["t", "time"], ["z"])]
    assert found == ["Track ID", "X (µm)", "time_min", None]
    assert [get_column_unit(table, name) for name in table] == ["", "µm", "min", "", "nm"]


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet", "xlsx"])
@given(st.lists(st.floats(-1e9, 1e9).map(lambda v: round(v, 4)), min_size=5, max_size=5))
def test_written_tables_come_back(tmp_path, suffix, numbers):
    texts = ["=1+1", "@a", '-b;"c",d', "+", "two\nlines"]
    table = pd.DataFrame({"name": texts, "number": numbers, "id": 2**60 + 1, "flag": True})
    write_table(table, tmp_path / f"t.{suffix}", overwrite=True)
    assert read_table(tmp_path / f"t.{suffix}").to_dict("list") == table.to_dict("list")


def test_a_spreadsheet_runs_nothing_and_keeps_negative_numbers(tmp_path):
    write_table(pd.DataFrame({"a": ["=cmd()", "-2"], "b": [-1.5, np.nan]}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == "a,b\n'=cmd(),-1.5\n-2,\n"


def test_json_is_strict():
    value = {"a": np.float32("nan"), "b": np.arange(2), "c": (np.inf, np.True_)}
    assert json.loads(format_json(value)) == {"a": None, "b": [0, 1], "c": [None, True]}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_a_preview_holds_whole_rows_of_a_long_file(read, encoding):
    table = read(("name,b\n" + "é µ,12345\n" * 40_000).encode(encoding), preview=True)
    assert 10_000 < len(table) < 40_000
    assert table.drop_duplicates().to_numpy().tolist() == [["é µ", 12345]]


def test_one_column_may_hold_spaces(read):
    assert read("movie\nday 1\nday 2\n")["movie"].tolist() == ["day 1", "day 2"]


def test_an_escaped_column_name_is_restored(tmp_path):
    write_table(pd.DataFrame({"+GFP": [1], "=a": [2], "ΔF": [3]}), tmp_path / "t.csv")
    assert list(read_table(tmp_path / "t.csv")) == ["+GFP", "=a", "ΔF"]


def test_a_two_level_header_is_joined(read):
    table = read("ID,Position,Position\n,X,Y\n,(µm),(µm)\n1,2,3\n")
    assert table.to_dict("list") == {"ID": [1], "Position X": [2], "Position Y": [3]}
    assert get_column_unit(table, "Position Y") == "µm"


def test_a_one_letter_unit_needs_brackets(read):
    table = read("x (m),y_cm,cell_m,time [d]\n1,2,3,4\n")
    assert [get_column_unit(table, name) for name in table] == ["m", "cm", "", "d"]
