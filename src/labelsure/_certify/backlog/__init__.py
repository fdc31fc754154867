"""`Backlog`: tagging a fixed set of rows, with a promise about the finished table.

To check the promise, read `gains`, `sampling` and `_stats/finite_population.py`. Nothing else can
make it false: `suggestions` and `forecast` only decide how much work it takes.

A job goes through the `stages`. `pile` holds its rows, and `answers` what people said of them.
"""
