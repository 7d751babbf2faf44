from numba.core.caching import CacheImpl

from tracker.compiling import kernel


def test_kernels_run_where_no_cache_can_be_written(monkeypatch, caplog):
    monkeypatch.setattr(CacheImpl, "_locator_classes", [])
    double, triple = kernel(lambda x: 2 * x), kernel(lambda x: 3 * x)
    assert (double(4), triple(4)) == (8, 12)
    assert caplog.text.count("NUMBA_CACHE_DIR") == 1
