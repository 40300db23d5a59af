"""What counts as worse, and what does not."""

import random

import pytest

import nightly
from asking import refusal, run, summary

SOUND = {"time_latency": 0.1, "discrepancies_abs": 1e-4, "verdict": "ok", "model_task": "fill-mask"}
SOUND |= {"model_class": "Bert", "model_attn_impl": "sdpa"}
CRASH = dict.fromkeys(SOUND) | {"verdict": "unchecked", "ERR_crash": "signal 11"}
# A model's changes to a sound run, night by night, and the regression in its last.
CASES = {
    "steady": ([{}, {}], None),
    "crashes": ([{}, CRASH], "failing"),
    "still crashes": ([CRASH, CRASH], None),
    "cured": ([CRASH, {}], None),
    "wrong now": ([{}, {"verdict": "fault", "finding": "Pad"}], "failing"),
    "doubt, then a fault": ([{"verdict": "unchecked"}, {"verdict": "fault"}], "failing"),
    "no longer timed": ([{}, {"time_latency": None}], "failing"),
    "NaN": ([{}, {"discrepancies_abs": "nan"}], "failing"),
    "error grows": ([{}, {"discrepancies_abs": 5e-4}], "less accurate"),
    "error is infinite": ([{}, {"discrepancies_abs": "inf"}], "less accurate"),
    "error wobbles": ([{}, {"discrepancies_abs": 3e-4}], None),
    "rounding": ([{"discrepancies_abs": 0}, {"discrepancies_abs": 2e-6}], None),
    "past a limit": ([{"discrepancies_abs": 0.06}, {"discrepancies_abs": 0.11}], "less accurate"),
    "slower": ([{}, {"time_latency": 0.115}], "slower"),
    "a little slower": ([{}, {"time_latency": 0.105}], None),
    "within its spread": ([{}, {"time_latency": 0.13, "time_latency_t_std": 0.01}], None),
    "past its spread": ([{}, {"time_latency": 0.15, "time_latency_t_std": 0.01}], "slower"),
    "one short timing": ([{"time_latency": 2e-4}, {"time_latency": 6e-4}], None),
    "short but steady": ([{"time_latency": x} for x in (2e-4, 2e-4, 2e-4, 2e-4, 6e-4)], "slower"),
    "always jumpy": ([{"time_latency": x} for x in (0.1, 0.13, 0.1, 0.12, 0.1, 0.14)], None),
    "skipped a night": ([{}, None, CRASH], "failing"),
    "new": ([CRASH], None),
    "gone": ([{}, None], "missing"),
    "long gone": ([{}, None, None], None),
}


def _log(path, cases):
    rows = (
        {"DATE": f"2026-01-{30 - age:02}", "model_name": name} | SOUND | change
        for name, nights in cases.items()
        for age, change in enumerate(reversed(nights))
        if change is not None
    )
    return nightly.write(path / "log.csv", rows)


def _kinds(*arguments):
    return [(row["model_name"], row["regression"]) for row in summary(*arguments)["regressions"]]


def test_each_case_is_judged_as_planted(tmp_path):
    found = _kinds(_log(tmp_path, {name: nights for name, (nights, _) in CASES.items()}))
    assert sorted(found) == sorted((name, kind) for name, (_, kind) in CASES.items() if kind)


def test_a_noisy_machine_raises_few_alarms_and_hides_no_doubling(tmp_path):
    chance = random.Random(0)
    cases = {
        f"m{n}": [{"time_latency": 0.1 * chance.lognormvariate(0, 0.06)} for _ in range(25)]
        for n in range(200)
    }
    planted = {f"m{n}" for n in range(20)}
    for name in planted:
        cases[name][-1]["time_latency"] *= 2.2
    found = {name for name, _ in _kinds(_log(tmp_path, cases))}
    assert planted <= found
    assert len(found - planted) <= 2


def test_the_dates_and_the_noise_can_be_chosen(tmp_path):
    log = _log(tmp_path, {"m": [{}, {"time_latency": 0.13}, {"time_latency": 0.13}]})
    between = ("--between", "2026-01-28", "2026-01-30")
    assert _kinds(log) == []
    assert _kinds(log, *between) == [("m", "slower")]
    assert _kinds(log, *between, "--noise", "40") == []
    assert "no row is of 2026-02-01" in refusal(log, "--between", "2026-01-28", "2026-02-01")
    assert "the earlier date first" in refusal(log, "--between", "2026-01-30", "2026-01-28")


def test_two_sweeps_of_one_day_are_compared(tmp_path):
    rows = [{"DATE": "2026-01-01T09:00:00"} | SOUND, {"DATE": "2026-01-01T15:30:00"} | CRASH]
    log = nightly.write(tmp_path / "log.csv", (row | {"model_name": "m"} for row in rows))
    status, text, _ = run(log)
    assert status == 0
    assert text.splitlines()[:3] == [
        "REGRESSED: 1 of 1 experiment got worse from 2026-01-01 09:00:00 to 2026-01-01 15:30:00"
        " (1 failing)",
        "",
        "  failing  m  signal 11",
    ]


def test_neither_midnight_nor_an_earlier_report_hides_a_regression(tmp_path):
    rows = [
        {"When": "2026-01-01T23:50", "model_name": "early"} | SOUND,
        {"When": "2026-01-02T23:50", "model_name": "early"} | CRASH,
        {"When": "2026-01-03T00:10", "model_name": "late"} | SOUND,
    ]
    nightly.write(tmp_path / "log.csv", rows)
    run(tmp_path / "report.xlsx", tmp_path, "-t", "when", "--views", "", "--no-raw")
    assert _kinds(tmp_path, "-t", "when") == [("early", "failing")]


@pytest.mark.parametrize(("name", "status"), [("steady", 0), ("slower", 1), ("new", 2)])
def test_the_status_for_ci(tmp_path, name, status):
    assert run(_log(tmp_path, {name: CASES[name][0]}), "--fail-on-regression")[0] == status
