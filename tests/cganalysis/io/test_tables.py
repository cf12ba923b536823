import math

import numpy as np
import pandas as pd
import pytest

from cganalysis.io.errors import InputError
from cganalysis.io.tables import parse_table
from cganalysis.io.text import read_text

CLEAN = "dataset,n_unique,em\nNA,1000,0.125\n007,20000,0.5\n"


def table_of(tmp_path, content, **options):
    path = tmp_path / "results.csv"
    path.write_text(content, encoding="utf-8")
    return parse_table(read_text(path), path, **options)


VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": "dataset;n_unique;em\nNA;1.000;0,125\n007;20.000;0,5\n",
    "thousands commas": 'dataset,n_unique,em\nNA,"1,000",0.125\n007,"20,000",0.5\n',
    "thousands spaces": "dataset;n_unique;em\nNA;1\xa0000;0,125\n007;20\u202f000;0,5\n",
    "percent": "dataset,n_unique,em\nNA,1e3,12.5%\n007,2E+04,50 %\n",
    "title": "Results, May\n,,\n" + CLEAN,
    "comments": "# Exported: May 3, 2024, 10:00\n" + CLEAN,
    "two-row header": "Details,Values,\n" + CLEAN,
    "other spelling": CLEAN.replace("dataset,n_unique,em", "Dataset ,N Unique,EM"),
    "margins": "".join(f",{line},,\n,,,,\n" for line in CLEAN.splitlines()),
    "pandas index": ",dataset,n_unique,em\n0,NA,1000,0.125\n1,007,20000,0.5\n",
    "R": '"dataset"\t"n_unique"\t"em"\t"note"\n"NA"\t1e+03\t0.125\tNA\n"007"\t20000\t0.5\tNA\n',
    "joined with cat": "dataset,n_unique,em\nNA,1000,0.125\ndataset,n_unique,em\n007,20000,0.5\n",
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_table_reads_alike_however_it_was_saved(tmp_path, variant):
    table = table_of(tmp_path, VARIANTS[variant])
    assert table.text("dataset") == ["NA", "007"]
    assert (table.numbers("n_unique"), table.numbers("em")) == ([1000, 20000], [0.125, 0.5])


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}, {"sep": "\t", "decimal": ","}])
def test_numbers_that_pandas_wrote_come_back_exactly(tmp_path, options):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(50, 3)) * 10.0 ** rng.integers(-9, 20, (50, 3))
    values[3] = math.nan, math.inf, -math.inf
    table = table_of(tmp_path, pd.DataFrame(values).to_csv(**options))
    np.testing.assert_array_equal(np.transpose([table.numbers(name) for name in "012"]), values)


def test_tables_that_numpy_wrote(tmp_path):
    assert table_of(tmp_path, "# x,y\n1.5,2\n").names == ["x", "y"]
    assert table_of(tmp_path, "1.5,2\n3,4\n", needs_header=False).numbers("column 1") == [1.5, 3]


@pytest.mark.parametrize("options", [{}, {"header": "x y"}, {"header": "x y", "comments": "", "fmt": "%8.2f"}])
def test_numbers_between_spaces(tmp_path, options):
    np.savetxt(tmp_path / "points.txt", [[1.5, -2], [3, 4.25]], **options)
    table = table_of(tmp_path, (tmp_path / "points.txt").read_text(), needs_header=False)
    assert table.names == (["x", "y"] if options else ["column 1", "column 2"])
    assert [table.numbers(name) for name in table.names] == [[1.5, 3], [-2, 4.25]]
    assert table_of(tmp_path, "n unique\n1 000\n200\n").numbers("n_unique") == [1000, 200]


@pytest.mark.parametrize("first", ["NA", "nan", "", "about 1"])
def test_a_first_row_with_a_faulty_cell_is_no_header(tmp_path, first):
    table = table_of(tmp_path, f"{first},2\n3,4\n5,6\n", needs_header=False)
    assert table.numbers("column 2") == [2, 4, 6]


def test_a_column_with_a_stray_word_still_counts_as_numeric(tmp_path):
    table = table_of(tmp_path, "model,em\nt5,1\nt5,2\n3,oops\n")
    assert (table.is_numeric("model"), table.is_numeric("em")) == (False, True)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,em\nx,0.5\ny,#DIV/0!\n", "line 3: '#DIV/0!'.*'em'"),
        ('a,em\nx,"1,234"\n', "line 2: '1,234'.*1234 or 1.234"),
        ("a;em\nx;1.234\n", "line 2: '1.234'.*1.234 or 1234"),
        ("a;em\nx;0.5\ny;0,6\n", "line 3: '0,6'.*'0.5'"),
        ("a,em\nx,50%\ny,60\n", "line 3: '60'.*percent"),
        ("a,em\nx,1\ny,0,5\nz,1\n", "line 3: .*3 cells.*2 columns"),
        ("a,b,em\nx,1,2\ny,1", "line 3: .* 2 .* 3 columns"),
        ("em\n0,5\n0,6\n", "line 2: .*sep=;"),
        ("1,2\n3,4\n", "line 1: .*no header"),
        ("seed em\n1 100\n2 200\n", "'1 100'"),
        ("a,em\n", "no rows"),
        ("a,b\n1,2\n", "'em'.*a, b"),
        ("EM,Em\n1,2\n", "'EM' and 'Em'"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(tmp_path, content, message):
    with pytest.raises(InputError, match=rf"results\.csv.*{message}"):
        table_of(tmp_path, content).numbers("em")
