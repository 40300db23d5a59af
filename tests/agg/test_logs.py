"""Logs as people save them."""

import datetime
import zipfile

import duckdb
import hypothesis
import pytest
from hypothesis import strategies

from asking import refusal, select, summary
from onnxray._agg import dates, sources
from onnxray._text import decoded

HEADER = "DATE,model_name,dynamic,time_latency,onnx_n_nodes,ERR_export\n"
BODY = '2026-03-04,café,1,1.125,1250,\n2026-03-15,vit,0,0.5,83,"no, ""never"""\n'
CLEAN = HEADER + BODY
ROWS = [
    ("2026-03-04T00:00:00", "café", "1", 1.125, 1250, None),
    ("2026-03-15T00:00:00", "vit", "0", 0.5, 83, 'no, "never"'),
]
GERMAN = (
    HEADER.replace(",", ";")
    + '04.03.2026;café;1,0;1,125;1.250;\n15.03.2026;vit;0,0;0,5;83;"no, ""never"""\n'
)
SAVED = {
    "clean": CLEAN.encode(),
    "decimal commas": GERMAN.encode("cp1252"),
    "tabs in UTF-16": GERMAN.replace(";", "\t").replace("\n", "\r\n").encode("utf-16"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "old line ends": CLEAN.replace("\n", "\r").rstrip().encode(),
    "capitals": (HEADER.upper() + BODY).encode(),
    "spaced names": (HEADER.title().replace("_", " ") + BODY).encode(),
    "title": f"Nightly runs\nDate,2026-03-15\n\n{CLEAN}".encode(),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,\n").encode(),
    "header again": CLEAN.replace("1250,\n", f"1250,\n{HEADER}").encode(),
    "joined files": CLEAN.replace("1250,\n", f"1250,\n\ufeff{HEADER}").encode(),
    "bars": GERMAN.replace(";", "|").encode(),
    "title in a row": f'Runs by "date,,,,,\n,,,,,\n{CLEAN}'.encode(),
    "aligned": CLEAN.replace('83,"', '83,   "').encode(),
    "delimiters after a row": CLEAN.replace("1250,", "1250,,,").encode(),
    "many delimiters after a row": CLEAN.replace("1250,", "1250" + "," * 20).encode(),
    "short row": CLEAN.replace("1250,", "1250").encode(),
    "last delimiter": CLEAN.replace("\n", ",\n").encode(),
    "spaces": CLEAN.replace(",c", ", c").replace("83,", "83 , ").encode(),
    "thousands": CLEAN.replace("1250,", '"1,250",N/A').encode(),
    "decomposed": CLEAN.replace("é", "e\u0301").encode(),
    "month first": CLEAN.replace("2026-03-04", "3/4/26").replace("2026-03-15", "3/15/26").encode(),
}


@pytest.fixture
def log(tmp_path):
    def write(content, name="log.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def _by_file(*inputs):
    found = {}
    query = f"SELECT RAWFILENAME, {HEADER} FROM logs ORDER BY ALL"
    for source, *cells in select(query, *inputs):
        found.setdefault(source.rpartition("/")[2], []).append(tuple(cells))
    return found


def test_every_way_of_saving_reads_like_the_clean_log(log):
    found = _by_file(*(log(content, name) for name, content in SAVED.items()))
    assert found == dict.fromkeys(SAVED, ROWS)


@pytest.mark.parametrize("name", ["clean", "short row", "thousands"])
def test_a_log_with_commas_between_its_cells_reads_the_same_alone(log, name):
    assert _by_file(log(SAVED[name], name)) == {name: ROWS}


def test_parquet_zips_folders_and_patterns_read_alike(log, tmp_path):
    clean = log(CLEAN, "it's [a].csv")
    duckdb.sql(f"COPY (FROM read_csv('{log(CLEAN, 'b.txt')}')) TO '{tmp_path}/c.parquet'")
    with zipfile.ZipFile(tmp_path / "d.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("night/d.csv", GERMAN)
    found = _by_file(tmp_path, clean, tmp_path / "*.txt")
    assert found == dict.fromkeys([clean.name, "b.txt", "c.parquet", "d.csv"], ROWS)


def test_what_is_left_out_is_told(log, tmp_path):
    with zipfile.ZipFile(tmp_path / "z.zip", "w") as archive:
        archive.writestr("rawdata_1.csv", SAVED["title"])
        archive.writestr("totals.csv", "a,b\n")
    found = summary(tmp_path / "z.zip", log("", "empty.csv"), log(SAVED["short row"]))
    assert found["counts"] == {"read": 4, "shown": 2, "older": 0, "filtered": 0, "repeated": 2}
    told = ("left out totals.csv", "skipped 3 lines", "is empty", "of line 2 ", "left out 2 rows")
    assert [sum(words in note for note in found["notes"]) for words in told] == [1] * len(told)
    assert "z.zip/totals.csv: no header" in refusal(tmp_path / "z.zip", "--filter", "^tot")
    assert "no log in it matches" in refusal(tmp_path / "z.zip", "--filter", "other")


def test_columns_differ_between_logs_and_text_stays_text(log):
    one = log('DATE,model_name,shape,time_a\n2026-01-01,007,"2,3",0.5\n', "one.csv")
    other = log('time_b,DATE,model_name,ERR_run\n2,2026-01-01,1.10,"a ""b\nc"\n', "other.csv")
    assert select("SELECT model_name, shape, time_a, time_b, ERR1 FROM recent", one, other) == [
        ("007", "2,3", 0.5, None, None),
        ("1.10", None, None, 2, 'a "b\nc'),
    ]


def test_a_cell_of_several_lines_keeps_them_all(log):
    error = "Traceback\n\n1,2,3\n,,\nend"
    path = log(f'DATE,model_name,ERR_run\n2026-01-01,5" m,"{error}"\n')
    assert select("SELECT model_name, ERR_run FROM logs", path) == [('5" m', error)]


@hypothesis.given(strategies.text(strategies.characters(codec="utf-8", exclude_characters="\0\r")))
@hypothesis.example("Ã©¶§°±")
def test_valid_utf8_is_never_taken_for_another_encoding(text):
    assert decoded("log.csv", f"a{text}".encode()) == f"a{text}"


def test_what_is_ambiguous_names_the_flag_that_settles_it(log):
    path = log("DATE;model_name;time_latency\n03/04/2026;m;1,234\n")
    assert "may be 3 April or 4 March; say which with --date-order" in refusal(path)
    assert "'1,234', whose mark" in refusal(path, "--date-order", "dmy")
    query = "SELECT month(DATE), time_latency FROM logs"
    assert select(query, path, "--date-order", "dmy", "--decimal", "comma") == [(4, 1.234)]
    assert select(query, path, "--date-order", "mdy", "--decimal", "point") == [(3, 1234)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("1250,", "1250,,9"), "line 2 has 7 cells, and the header 6"),
        (CLEAN + "2026-03-16,m,1,0.1", "line 4 is cut short"),
        (CLEAN + '2026-03-16,"m,1,1,1,\n', "line 4: a quotation mark"),
        (CLEAN + '2026-03-16,m,1,1,1,"open\n' + BODY[:32], "line 4: a quotation mark"),
        (HEADER + '\n2026-03-01,m,1,1,1,"a\nb"\n' + "1," * 20, "line 5 has more cells"),
        (CLEAN.replace("1.125", "slow"), "time_latency has 'slow', which is not a number"),
        (CLEAN.replace("03-15", "02-30"), "'2026-02-30' is not a date"),
        (CLEAN.replace("2026-03-15", ""), "has no DATE"),
        (CLEAN.replace("DATE", "when"), "no header with a column DATE; --time"),
        (CLEAN.replace("dynamic", "Model Name"), "2 columns are named model_name"),
        ("DATE,model_name,log_format\n2026-01-01,m,2\n", "log_format is 2"),
        (HEADER, "no rows"),
        (b"\x89PNG\0\0", "not text"),
        (b"PAR1 and no more", "cannot read"),
    ],
)
def test_a_bad_log_is_refused_and_the_old_workbook_stays(log, content, cause):
    path, book = log(content), log("old", "out.xlsx")
    line = refusal(book, path)
    assert line.startswith(f"{path}: ")
    assert cause in line
    assert book.read_text() == "old"


def test_a_log_past_the_limit_is_not_unzipped(monkeypatch, tmp_path):
    monkeypatch.setattr(sources, "LARGEST_LOG", 10)
    with zipfile.ZipFile(tmp_path / "z.zip", "w") as archive:
        archive.writestr("a.csv", CLEAN)
    assert "z.zip/a.csv: larger than" in refusal(tmp_path / "z.zip")


@hypothesis.given(
    strategies.datetimes(datetime.datetime(2002, 1, 1), datetime.datetime(2099, 1, 1))
)
def test_a_date_is_read_back_from_each_spelling(moment):
    moment = moment.replace(microsecond=0)
    day = moment.replace(hour=0, minute=0, second=0)
    for spelling in ("%Y/%m/%d", "%Y%m%d", "%d.%m.%y", "%d-%b-%Y", "%A, %B %-d, %Y", "%-d %B %Y"):
        assert dates.readings(f"{day:{spelling}}") == {"": day}
    east = moment + datetime.timedelta(hours=5, minutes=30)
    for text in (
        f"{east:%Y-%m-%dT%H:%M:%S}+05:30",
        f"{east:%a, %d %b %Y %H:%M:%S} +0530",
        f"{moment:%b %d %Y %I:%M:%S %p}",
        f"{moment.replace(tzinfo=datetime.UTC).timestamp():.0f}",
        str((moment - datetime.datetime(1899, 12, 30)) / datetime.timedelta(1)),
    ):
        assert dates.readings(text) == {"": moment}
    assert dates.readings(f"{moment:%d/%m/%Y %H:%M:%S}")["dmy"] == moment
    assert dates.readings(f"{moment:%m-%d-%Y %H:%M:%S}")["mdy"] == moment
