"""The figures against plain Python, and the workbook as openpyxl reads it."""

import datetime
import statistics
import subprocess
import sys
import types

import openpyxl
import pytest

import manual
import nightly
from asking import csv_rows, refusal, run, select, summary
from onnxray._agg import views, workbook

NIGHTS = [list(nightly.night(number, 9, failures=0.2)) for number in range(3)]
LAST = NIGHTS[-1]
SIDES = ("--sbs", "a:exporter=custom,opt_patterns=default", "--sbs", "b:exporter=inductor")


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    # The order of the files must not matter.
    return [nightly.write(folder / f"{n}.csv", NIGHTS[n]) for n in (1, 2, 0)]


@pytest.fixture(scope="module")
def made(logs):
    path = logs[0].with_name("out.xlsx")
    status, text, errors = run(path, *logs, *SIDES, "--csv", "raw-short,agg-all")
    assert (status, errors) == (0, "")
    return types.SimpleNamespace(path=path, text=text, book=openpyxl.load_workbook(path))


def _records(sheet):
    header, *rows = sheet.iter_rows(values_only=True)
    return [dict(zip(header, row, strict=True)) for row in rows]


def _setup(row):
    return f"{row['exporter']} {row['opt_patterns']}".strip()


def _speedup(row):
    return row["time_latency_eager"] / row["time_latency"]


def test_each_view_has_a_tab_with_a_frozen_header(made):
    titles = ["regressions", *views.VIEWS, "history", "sbs", "sbs-agg", "main"]
    assert sorted(made.book.sheetnames) == sorted([*titles, "plots", "notes"])
    assert {made.book[title].freeze_panes[1:] for title in titles} == {"2"}
    assert "Read 108 rows from 3 logs: 36 shown, 72 older." in made.text
    formats = {title: made.book[title]["D2"].number_format for title in ("speedup", "disc")}
    assert formats == {"speedup": "0.00", "disc": "0.00E+00"}


def test_totals_equal_those_of_plain_python(made):
    table = {(row["suite"], row["METRICS"]): row for row in _records(made.book["agg-suite"])}
    for suite, setup in {(row["suite"], _setup(row)) for row in LAST}:
        rows = [row for row in LAST if (row["suite"], _setup(row)) == (suite, setup)]
        ran = [row for row in rows if "time_latency" in row]
        speedups, weights = list(map(_speedup, ran)), [row["time_latency_eager"] for row in ran]
        warmups = [row["time_warmup_first_iteration"] * (setup == "inductor") for row in ran]
        expected = {
            "n_models": len(rows),
            "n_model_failing": len(rows) - len(ran),
            "n_model_acc001": sum(row["discrepancies_abs"] <= 0.01 for row in ran),
            "n_model_faster2x": sum(each > 1.98 for each in speedups),
            "n_node_control_flow": sum(row["op_onnx__If"] + row["op_onnx__Loop"] for row in ran),
            "speedup": statistics.fmean(speedups),
            "speedup_geo": statistics.geometric_mean(speedups),
            "speedup_weighted": statistics.fmean(speedups, weights),
            "onnx_n_nodes_no_cst": statistics.fmean(
                row["onnx_n_nodes"] - row["op_onnx__Constant"] for row in ran
            ),
            "time_export_unbiased": statistics.fmean(row["time_export_success"] for row in ran)
            + statistics.fmean(warmups),
        }
        assert {each: table[suite, each][setup] for each in expected} == pytest.approx(expected)


def test_each_cell_is_under_its_model_and_setup(made):
    speedups, errors = (
        {x["model_name"]: x for x in _records(made.book[t])} for t in ("speedup", "err")
    )
    for row in LAST:
        model, setup = row["model_name"], _setup(row)
        error = next((row[key] for key in row if key.startswith("ERR_")), None)
        assert errors[model][f"ERR1\n{setup}"] == error
        assert speedups[model][f"speedup\n{setup}"] == (None if error else _speedup(row))


def test_each_view_and_formula_has_the_figures_of_a_run(made):
    row = next(x for x in LAST if x["exporter"] == "custom" and "time_latency" in x)
    nodes = {key.rpartition("op_onnx_")[2].replace("com.microsoft", "ms"): row[key] for key in row}
    expected = {
        "disc": {"discrepancies_abs": row["discrepancies_abs"]},
        "time": {each: row[each] for each in ("time_latency", "time_latency_eager")},
        "time_export": {"time_export_unbiased": row["time_export_success"]},
        "cmd": {"CMD": row["CMD"]},
        "onnx": {"onnx_n_nodes": row["onnx_n_nodes"]},
        "peak-gpu": {
            "peak_gpu_torch": row["mema_gpu_5_after_export"] - row["mema_gpu_4_reset"],
            "peak_gpu_nvidia": (row["memory_gpu0_peak"] - row["memory_gpu0_begin"]) << 20,
        },
        "counts": {
            "n_model_eager": 1,
            "n_model_running": 1,
            "n_model_dynamic": row["discrepancies_dynamic_abs"] <= 0.1,
            "n_node_attention": nodes["ms_GroupQueryAttention"] + nodes["ms_MultiHeadAttention"],
            "n_node_attention23": nodes["_Attention"],
            "n_node_gqa": nodes["ms_GroupQueryAttention"],
            "n_node_rotary_embedding": nodes["ms_RotaryEmbedding"],
            "n_node_rotary_embedding23": nodes["_RotaryEmbedding"],
            "n_node_layer_normalization": nodes["ms_SkipLayerNormalization"],
            "n_node_layer_normalization23": nodes["_LayerNormalization"],
            "n_node_random": nodes["_RandomUniform"],
            "n_node_scatter": nodes["_ScatterND"],
            **{f"n_node_{x.lower()}": nodes[f"_{x}"] for x in ("Constant", "Shape", "Expand")},
            "n_node_function": row["onnx_n_functions"],
            "n_node_initializer": row["onnx_n_initializer"],
        },
    }

    def cell(view, figure):
        [found] = [x for x in _records(made.book[view]) if x["model_name"] == row["model_name"]]
        return found[f"{figure}\n{_setup(row)}"]

    assert {view: {x: cell(view, x) for x in expected[view]} for view in expected} == expected
    low, high = map(float, cell("bucket-speedup", "bucket[speedup]").strip("[)").split(","))
    assert low <= _speedup(row) < high


def test_the_csv_files_have_what_the_tabs_have(made):
    for view, column in (("raw-short", "speedup"), ("agg-all", "inductor")):
        saved = [
            float(x[column]) if x[column] else None for x in csv_rows(f"{made.path}.{view}.csv")
        ]
        assert saved == [row[column] for row in _records(made.book[view])]


def test_the_charts_draw_every_night(made):
    history = _records(made.book["history"])
    assert [row["DATE"] for row in history] == [datetime.datetime(2026, 1, n) for n in (1, 2, 3)]
    assert [row["n_model_failing\ninductor"] for row in history] == [
        sum(row["exporter"] == "inductor" and "time_latency" not in row for row in night)
        for night in NIGHTS
    ]
    series = made.book["plots"]._charts[1].series[1]
    assert (series.tx.v, series.yVal.numRef.f) == ("inductor", "history!$G$2:$G$4")
    assert made.book["history"]["G1"].value == "n_model_failing\ninductor"


def test_sides_are_compared_only_where_both_ran(logs, tmp_path):
    sides = (*SIDES[:3], "b:exporter=inductor,opt_patterns=")
    run(tmp_path / "o.xlsx", *logs, *sides, "--views", "", "--no-raw", "--csv", "sbs-agg")
    [found] = [
        x for x in csv_rows(tmp_path / "o.xlsx.sbs-agg.csv") if x["METRICS"] == "time_latency"
    ]
    a, b = (
        {
            x["model_name"]: x["time_latency"]
            for x in LAST
            if x["exporter"] == e and "time_latency" in x
        }
        for e in ("custom", "inductor")
    )
    both = a.keys() & b.keys()
    assert int(found["only_first"]) == len(a.keys() - both)
    assert int(found["first_less"]) == sum(a[each] < b[each] for each in both)
    assert float(found["sum_second"]) == pytest.approx(sum(b[each] for each in both))


def test_formulas_at_their_edges(tmp_path):
    edges = [(0.98, 0.1), (0.99, 0.1), (1.98, 0.01), (2, 0.0101), (5, "inf"), (2, "nan")]
    rows = [
        {"DATE": "2026-01-01", "model_name": n, "time_latency": 1, "time_latency_eager": eager}
        | {"discrepancies_abs": error, "ERR_stdout": "hello"}
        for n, (eager, error) in enumerate(edges)
    ]
    rows[-1] |= {"ERR_crash": "later", "ERR_export": "first"}
    query = """SELECT "bucket[speedup]", n_model_faster, n_model_faster2x, n_model_acc01,
               n_model_acc001, n_model_pass, ERR1 FROM recent"""
    assert select(query, nightly.write(tmp_path / "log.csv", rows)) == [
        ("[0.98, 1.0)", 0, 0, 1, 0, 0, None),
        ("[0.98, 1.0)", 1, 0, 1, 0, 0, None),
        ("[1.2, 2.0)", 1, 0, 1, 1, 1, None),
        ("[2.0, 3.0)", 1, 1, 1, 0, 1, None),
        ("[5.0, inf)", 1, 1, 0, 0, 0, None),
        ("[2.0, 3.0)", 1, 1, None, None, 0, "first"),
    ]


@pytest.mark.parametrize(
    ("flags", "shown", "older", "filtered", "repeated"),
    [
        (["--no-recent"], 108, 0, 0, 0),
        (["--filter-in", "Suite:text;audio//opt_patterns:"], 6, 12, 90, 0),
        (["--filter-out", "DATE:2026-01-03//exporter:custom"], 27, 27, 54, 0),
        (["--drop-keys", "opt_patterns"], 27, 54, 0, 27),
    ],
)
def test_every_row_is_accounted_for(logs, flags, shown, older, filtered, repeated):
    expected = {"shown": shown, "older": older, "filtered": filtered, "repeated": repeated}
    assert summary(*logs, *flags)["counts"] == {"read": 108} | expected


def test_values_and_ignored_choose_the_columns(tmp_path):
    row = {"DATE": "2026-01-01", "model_name": "m", "watts": 7, "volts": 2, "time_latency": 1}
    given = [tmp_path / "o.xlsx", nightly.write(tmp_path / "log.csv", [row])]
    for flags, shown in (
        ([], {"time_latency"}),
        (["-w", "^.*ts$"], {"watts", "volts"}),
        (["-w", "^.*ts$", "-i", "volts"], {"watts"}),
    ):
        run(*given, *flags)
        [saved] = csv_rows(tmp_path / "o.xlsx.raw-short.csv")
        assert saved.keys() & {"watts", "volts", "time_latency"} == shown


def test_other_columns_are_the_time_and_the_keys(tmp_path):
    rows = [
        {
            "night": f"2026-01-0{n}",
            "net": "a",
            "model_name": n,
            "time_latency_eager": n,
            "time_latency": 1,
        }
        for n in (3, 4)
    ]
    given = [nightly.write(tmp_path / "log.csv", rows), "-t", "night"]
    query = "SELECT day(night), COLUMNS('^n_') FROM recent"
    given += ["-f", "n_model_faster3x,n_model_faster4x"]
    assert select(query, *given) == [(3, 1, 0), (4, 1, 1)]
    assert select(query, *given, "-k", "net") == [(4, 1, 1)]
    run(tmp_path / "o.xlsx", *given, "--views", "cmd", "--no-raw")
    assert openpyxl.load_workbook(tmp_path / "o.xlsx").sheetnames == ["cmd", "main", "notes"]


def test_the_commands_of_the_manual_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nightly.write_nights(tmp_path / "logs", 2, 2, failures=0.5)
    for example in manual.examples_of("agg"):
        status, output, errors = run(*example.words[1:])
        example.check(status, output + errors)
    assert (tmp_path / "report.xlsx").exists()


def test_keep_last_date_brings_an_old_run_into_the_last_column(tmp_path):
    rows = [{"DATE": f"2026-01-0{n}", "model_name": f"m{n}", "CMD": "x"} for n in (1, 2)]
    given = [tmp_path / "o.xlsx", nightly.write(tmp_path / "log.csv", rows), "--no-raw"]
    given += ["--views", "", "--csv", "cmd"]
    for flags, heads in (
        ([], ["CMD | 2026-01-01", "CMD | 2026-01-02"]),
        (["--keep-last-date"], ["CMD"]),
    ):
        run(*given, *flags)
        assert list(csv_rows(tmp_path / "o.xlsx.cmd.csv")[0]) == ["model_name", *heads]


def test_text_from_a_log_stays_text_everywhere(tmp_path):
    model, column = '=HYPERLINK("x")<&>', "ERR_\"'); DROP TABLE cells; --{0}"
    rows = [{"DATE": f"2026-01-0{n}", "model_name": model, "exporter": "=A1"} for n in (1, 2)]
    rows[1][column] = "@a\x1b[2J\u202e 1\xa0kB"
    shown = "@a\\x1b[2J\\u202e 1\xa0kB"
    rows.append(rows[1] | {"exporter": "+b"})
    path = tmp_path / "o.xlsx"
    _, text, _ = run(path, nightly.write(tmp_path / "log.csv", rows), "--views", "regressions,err")
    assert shown in text
    book = openpyxl.load_workbook(path)
    cells = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    assert "f" not in {cell.data_type for cell in cells}
    assert {model, shown} <= {cell.value for cell in cells}
    saved = csv_rows(f"{path}.raw-short.csv")[0]
    assert (saved["model_name"], saved["ERR1"]) == (f"'{model}", f"'{shown}")
    assert select("SELECT DISTINCT model_name FROM logs", f"{path}.raw-short.csv") == [(model,)]


def test_an_infinity_is_text_in_the_workbook_and_nan_is_empty(tmp_path):
    rows = [
        {"DATE": "2026-01-01", "model_name": n, "discrepancies_abs": x, "disc_sum": x}
        for n, x in enumerate(["inf", "-inf", "nan", "-nan", 0.5])
    ]
    run(tmp_path / "o.xlsx", nightly.write(tmp_path / "log.csv", rows), "--views", "disc")
    book = openpyxl.load_workbook(tmp_path / "o.xlsx")
    for tab, column in ("disc", "discrepancies_abs"), ("raw", "disc_sum"):
        assert [row[column] for row in _records(book[tab])] == ["inf", "-inf", None, None, 0.5]


def test_views_past_the_limits_of_excel_lose_nothing(logs, tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "EXCEL_ROWS", 50)
    monkeypatch.setattr(views, "EXCEL_COLUMNS", 10)
    flags = ("--no-recent", "--no-raw", "--views", "cmd,agg-all", "--csv", "", "-f", "n_models")
    _, _, notes = run(tmp_path / "o.xlsx", *logs, *flags)
    assert "cmd has 108 rows, more than Excel's 50, and takes 3 tabs" in notes
    book = openpyxl.load_workbook(tmp_path / "o.xlsx")
    found = [row["CMD"] for tab in ("cmd", "cmd (2)", "cmd (3)") for row in _records(book[tab])]
    assert sorted(found) == sorted(row["CMD"] for night in NIGHTS for row in night)
    assert sum(x["value"] for x in _records(book["agg-all"]) if x["METRICS"] == "n_models") == 108


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--views", "speedups"], "did you mean speedup?"),
        (["--formula", "sped"], "none is named 'sped'"),
        (["--filter-in", "exporters:x"], "no log has a column 'exporters'"),
        (["--filter-in", "exporter:x"], "the filters leave none of the 36 rows"),
        (["--keys", "^model_("], "is no regular expression"),
        (["--sql", "DROP TABLE runs"], "takes one SELECT"),
        (["--sql", "SELECT sped FROM logs"], '"sped" not found'),
        (["--sbs", "a:exporter=custom"], "at least twice"),
    ],
)
def test_a_wrong_flag_is_refused(logs, tmp_path, flags, cause):
    assert cause in refusal(tmp_path / "o.xlsx", logs[0], *flags)
    assert not list(tmp_path.iterdir())


def test_neither_command_loads_torch():
    script = "import sys, onnxray._agg.command, onnxray._commands.agg, onnxray._commands.sweep\n"
    script += "sys.exit(bool({'torch', 'transformers', 'distributed'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
