"""The states of drift monitors up to format 3.

Format 2 remembered no rows, had one watch for each stream, and took each group's first row.
"""

import attrs
import numpy as np

from labelsure._io.nodes import Decode, Node, dict_node
from labelsure._monitor.fairness import Fairness
from labelsure._monitor.groups import Grouping, first_row_of_each, table_of_groups
from labelsure._monitor.repeats import GivenRows
from labelsure._monitor.summaries import LABELS, OUTPUT, Summaries
from labelsure._monitor.watch import Watch
from labelsure._runtime.stored import stored
from labelsure._stats.stream_ranks import Ranks
from labelsure._tables.shapes import Ints


@stored("first-rows")
@attrs.frozen(eq=False)
class FirstRows(Grouping):
    """Up to format 2, a monitor's reference had the first row of each group, not a random one."""

    def sample(self, rows: Summaries) -> Summaries:
        return first_row_of_each(rows, np.arange(rows.n_rows), self.seed)


def upgrade_monitor(state: Node, decode: Decode) -> None:
    """Rewrite a monitor's fitted state as format 4 has it."""
    watches = decode(state["watches_"])
    state["file_"] = decode(state.pop("files_")).get("model")

    given = decode(state.get("given_")) or {}
    for stream in watches:
        given[stream] = _given_rows(given.get(stream), state["n_seen_"])
    state["given_"] = dict_node(given)

    if LABELS in watches:
        old_fairness = decode(state.get("fairness_"))
        state["fairness_"] = _fairness(old_fairness, watches[OUTPUT].ranks)

    groups_by_stream = decode(state.pop("groups_")) or {}
    old_groupings = dict(state.get("groupings_", dict_node({}))["items"])
    groupings = {}
    for stream, groups in groups_by_stream.items():
        fields = old_groupings.get(stream, {}).get("params", {})
        digests = np.fromiter(groups, np.int64)
        groupings[stream] = _grouping(fields, digests, watches[stream], decode)
    state["groupings_"] = dict_node(groupings)


def _given_rows(old: GivenRows | None, n_seen: int) -> GivenRows:
    if old is None:
        return GivenRows(np.arange(0), n_seen)
    # The digests were padded in front.
    n_padding = max(len(old.digests) - old.n_rows, 0)
    return GivenRows(old.digests[n_padding:], max(old.n_rows, n_seen))


def _grouping(fields: Node, groups: Ints, watch: Watch, decode: Decode) -> Grouping:
    """A watch that the file lacks starts as the main one."""
    seed = fields.get("seed")
    cls = FirstRows if seed is None else Grouping
    return cls(
        seed or 0,
        met=table_of_groups(groups, secret=watch.martingales.capital),
        surely_new=watch,
        all_rows=decode(fields.get("all_rows")) or watch,
        needs_both=fields.get("needs_both", False),
    )


def _fairness(old: Fairness | None, output_ranks: Ranks) -> Fairness:
    """Format 2 ranked no doubts. So all of them tie, in the first bin, and show nothing."""
    if old is None:
        ranks = output_ranks
    elif len(old.ranks.edges) > len(output_ranks.edges):
        return old
    else:
        ranks = old.ranks

    doubt_edges = np.full_like(ranks.edges[0], np.inf)
    counts_by_stratum = {}
    for stratum, counts in ranks.counts.items():
        doubt_counts = np.zeros_like(counts[0])
        doubt_counts[0] = counts[0].sum()
        counts_by_stratum[stratum] = np.vstack([counts, doubt_counts])
    edges = np.vstack([ranks.edges, doubt_edges])
    return Fairness.fresh(Ranks(edges, counts_by_stratum))
