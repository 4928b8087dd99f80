from threadpoolctl import threadpool_info, threadpool_limits

from hierfast.core.parallel import run_tasks


def blas_threads():
    return {it["num_threads"] for it in threadpool_info() if it["user_api"] == "blas"}


def test_tasks_come_back_in_order_and_have_one_blas_thread():
    with threadpool_limits(2):
        before = blas_threads()
        results = run_tasks(lambda k: (k, blas_threads()), [(k,) for k in range(6)], 3)
        assert list(results) == [(k, {1}) for k in range(6)]
        assert blas_threads() == before
