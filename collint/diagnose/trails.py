"""Tell the ranks that left the common way from those that are only held up on it.

With several groups, the place of a rank says little. One that skips a collective of its subgroup
runs on and joins the majority, while its peers are left behind, each at a place of its own.
"""

from collections import Counter
from collections.abc import Mapping

from .evidence import History


def strays(histories: Mapping[int, History], heads: Mapping[int, int]) -> list[int]:
    """The ranks whose nth operation, for some n, is not that of most ranks that got so far.

    There are none unless they are a minority, since pipeline stages differ by design.
    """
    if not heads.keys() >= histories.keys():
        return []
    following = dict(histories)
    start = max(each.overwritten for each in histories.values())
    stop = max(each.overwritten + heads[rank] for rank, each in histories.items())
    for n in range(start, stop + 1):
        issued = {
            rank: each.steps[n - each.overwritten].call.op
            for rank, each in following.items()
            if n - each.overwritten <= heads[rank]
        }
        counts = Counter(issued.values()).most_common(2)
        if len(counts) > 1 and counts[0][1] == counts[1][1]:
            return []
        for rank, op in issued.items():
            if op != counts[0][0]:
                del following[rank]
    left = sorted(histories.keys() - following.keys())
    return left if len(left) < len(following) else []
