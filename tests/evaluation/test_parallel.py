import itertools
import threading

import pytest

from boxwood.parallel import ordered_map


def test_results_keep_their_order_when_a_later_item_ends_first():
    second_done = threading.Event()

    def work(item):
        assert second_done.wait(10) if item == 0 else second_done.set() is None
        return item

    assert list(ordered_map(work, range(9), workers=2)) == list(range(9))


def test_an_endless_source_is_read_only_a_little_ahead():
    source = itertools.count()
    results = ordered_map(str, source, workers=2)
    assert next(results) == "0"
    results.close()
    assert next(source) == 4


def test_an_error_comes_at_its_own_place():
    results = ordered_map(lambda item: 1 / item, [1, 0, 2], workers=3)
    assert next(results) == 1
    with pytest.raises(ZeroDivisionError):
        next(results)
