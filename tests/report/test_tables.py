import csv

import pandas as pd
import pytest

from toolexp.errors import InputError
from toolexp.report.tables import export, printed, to_dataset

TEXTS = ["=1+1", "+x", "-x", "@x", " =x", "\tx", "é\r=x", "<script>$a_b$ 5% | [x]"]


@pytest.fixture
def table():
    level = pd.Categorical([*TEXTS[:7], None])
    return pd.DataFrame({"=text": TEXTS, "level": level, "mixed": [1, "=x"] * 4, "score": -0.5})


def test_csv_holds_no_formula(table, tmp_path):
    path = export(table, tmp_path / "new" / "t.CSV")
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    with path.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header[0] == "'=text"
    assert [row[0] for row in rows] == ["'" + text for text in TEXTS[:6]] + TEXTS[6:]
    assert rows[1] == ["'+x", "'+x", "'=x", "-0.5"]
    assert table["=text"].tolist() == TEXTS


def test_markdown_and_latex_escape_text(table, tmp_path):
    markdown = export(table, tmp_path / "t.md").read_text("utf-8").splitlines()
    assert len(markdown) == 10
    assert markdown[-1] == r"| &lt;script&gt;\$a\_b\$ 5% \| \[x\] |  | =x | −0.500 |"
    latex = export(table, tmp_path / "t.tex").read_text("utf-8")
    assert r"\textless{}script\textgreater{}\$a\_b\$ 5\% \textbar{} {[}x{]} &" in latex
    assert r"$-$0.500 \\" in latex


def test_zero_has_the_digits_of_its_neighbours():
    rows, _ = printed(pd.DataFrame({"x": [1, 0, -1e-17, 0.00012]}))
    assert rows[1:] == [["1.000"], ["0.000"], ["0.000"], ["0.00012"]]


def test_parquet_and_datasets_keep_the_text(table, tmp_path):
    assert pd.read_parquet(export(table, tmp_path / "t.parquet"))["=text"].tolist() == TEXTS
    assert to_dataset(table)[7] == {"=text": TEXTS[7], "level": None, "mixed": "=x", "score": -0.5}


def test_a_named_index_is_kept_and_an_unknown_format_refused(table, tmp_path):
    assert "level" in export(table.set_index("level"), tmp_path / "t.md").read_text("utf-8")
    with pytest.raises(InputError, match=r"did you mean '\.tex'"):
        export(table, tmp_path / "t.latex")
