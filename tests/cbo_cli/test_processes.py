import pytest

from cbo_cli import host, processes


@pytest.mark.parametrize(("windows", "workers"), [(True, 61), (False, 128)])
def test_windows_gets_no_more_workers_than_it_can_wait_for(monkeypatch, windows, workers):
    monkeypatch.setattr(host, "WINDOWS", windows)
    monkeypatch.setattr(processes, "ProcessPoolExecutor", lambda count, *_, **__: count)
    assert processes.worker_pool(128) == workers
