from threadpoolctl import threadpool_info, threadpool_limits

from napari_mmseg.kernels.blas import limit_blas_threads


def most_threads():
    return max(pool["num_threads"] for pool in threadpool_info() if "numpy" in pool["filepath"])


def test_blas_has_one_thread_only_within_steps():
    def steps():
        yield most_threads()
        yield [*limit_blas_threads(most_threads() for _ in range(1)), most_threads()]

    with threadpool_limits(2, "blas"):
        assert [(step, most_threads()) for step in limit_blas_threads(steps())] == [(1, 2), ([1, 1], 2)]
