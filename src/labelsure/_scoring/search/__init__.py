"""From a threshold on the score to the label-sets under it.

With d labels there are 2^d label-sets. `searcher` chooses between two ways to search them:

- `scan` scores every candidate. It works for any measure, but only on few labels.
- `walk` decides one label at a time, and drops a prefix whose cost already passes the threshold.
  It needs the measure's `Stages`, which `planning` turns into arrays for the compiled `kernels`.

`scorer` and `space` wrap the two plugins, the measure and the label space, in checks. `regions`,
`ranking`, `table` and `completions` are the questions that the estimators ask.
"""
