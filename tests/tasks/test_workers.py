from threadpoolctl import threadpool_info, threadpool_limits

from earmark.tasks.workers import threads


def test_results_keep_their_order_and_jobs_are_not_read_far_ahead():
    jobs = iter(range(100))
    with threads(3) as spread:
        results = spread(lambda job: job * job, jobs, 4)
        assert [next(results) for _ in range(10)] == [job * job for job in range(10)]
        assert next(jobs) == 14


def test_callers_that_overlap_leave_blas_as_they_found_it():
    import numpy  # noqa: F401

    with threadpool_limits(2):
        before, first, second = threadpool_info(), threads(1), threads(1)
        first.__enter__(), second.__enter__()
        first.__exit__(None, None, None), second.__exit__(None, None, None)
        assert threadpool_info() == before
