"""Telling Dask what a task's result weighs, which it spills and schedules by."""


class SizedByFields:
    """For a class whose instances a task returns. Dask sizes arrays and containers, but not what an object holds."""

    def __sizeof__(self) -> int:
        from dask.sizeof import sizeof

        return object.__sizeof__(self) + sum(map(sizeof, vars(self).values()))
