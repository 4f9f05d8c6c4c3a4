from edrisk.training.fit import fit_slowest_first


def test_the_slowest_fits_start_first_and_results_keep_the_order_given(monkeypatch):
    monkeypatch.setattr("edrisk.runtime.threads.cpu_count", lambda: 1)
    jobs, started = [("lr", None), ("blend", None), ("gbm", 10), ("gbm", None)], []

    def fit(job):
        started.append(job)
        return job[0]

    assert list(fit_slowest_first(fit, jobs, "Fitting").items()) == [(job, job[0]) for job in jobs]
    assert started == [("blend", None), ("gbm", None), ("lr", None), ("gbm", 10)]
