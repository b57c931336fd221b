import pickle
import threading

import pytest

import napari_cellfate as cf


@pytest.mark.parametrize("threads", [1, 3])
def test_values_come_in_order_with_progress(threads):
    reports = []
    runner = cf.Runner(lambda *step: reports.append(step), threads=threads)
    assert runner.map(abs, range(0, -9, -1), "Work") == list(range(9))
    assert reports[-1] == ("Work", 1)


@pytest.mark.parametrize("threads", [1, 3])
def test_an_error_or_a_cancel_stops_the_waiting_jobs(threads):
    runner, started = cf.Runner(threads=threads), []

    def cancel_and_wait(item):
        started.append(item)
        runner.stop.set()
        threading.Event().wait(0.05)

    with pytest.raises(cf.Cancelled):
        runner.map(cancel_and_wait, range(200), "Work")
    assert len(started) < 200
    with pytest.raises(ZeroDivisionError):
        cf.Runner(threads=threads).map(lambda item: 1 / item, range(5), "Work")


def test_a_runner_arrives_on_a_cluster_serial_and_silent():
    unpickled = pickle.loads(pickle.dumps(cf.Runner(print, threads=8)))
    assert (unpickled.threads, unpickled.progress) == (1, None)
