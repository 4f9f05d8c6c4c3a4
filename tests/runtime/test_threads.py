from threading import get_ident

import pytest

from edrisk.runtime import threads


@pytest.mark.parametrize("cores", [1, 2])
def test_work_done_meanwhile_takes_a_thread_only_with_a_core_to_spare_and_its_fault_is_raised(cores, monkeypatch):
    monkeypatch.setattr(threads, "cpu_count", lambda: cores)
    with threads.meanwhile(get_ident) as result:
        assert (result() == get_ident()) == (cores == 1)
    with pytest.raises(ZeroDivisionError), threads.meanwhile(lambda: 1 / 0) as result:
        result()
