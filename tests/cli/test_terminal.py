from types import SimpleNamespace

from flare.cli import terminal


def test_a_log_gets_a_line_for_each_tenth_and_for_each_slow_minute(monkeypatch, capsys):
    now = 0
    monkeypatch.setattr(terminal, "time", SimpleNamespace(monotonic=lambda: now))
    with terminal.progress_bar("Work") as report:
        for seconds, share in (1, 0.01), (61, 0.02), (62, 0.03), (63, 0.1), (122, 0.11):
            now = seconds
            report(share, "tuning")
    assert capsys.readouterr().err.splitlines() == ["Work: 2%, tuning", "Work: 10%, tuning"]
