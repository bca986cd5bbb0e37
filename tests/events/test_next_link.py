"""The scores of links rank all candidates, and not only those that training drew."""

import numpy as np

from support.commands import mqgnn
from support.events import dataset_of, scores

USERS, SHOPS = 400, 40


def test_a_shop_that_a_user_has_visited_outranks_the_others(tmp_path):
    rng = np.random.default_rng(0)
    users, favourites = rng.integers(USERS, size=5000), rng.integers(SHOPS, size=(USERS, 3))
    shops = favourites[users, rng.integers(3, size=len(users))]
    shops = np.where(rng.random(len(users)) < 0.7, shops, rng.integers(SHOPS, size=len(users)))
    rows = [
        {"source": f"u{user}", "target": f"s{shop}", "time": time}
        for time, (user, shop) in enumerate(zip(users, shops, strict=True))
    ]
    graph, run = dataset_of(rows, tmp_path / "graph"), tmp_path / "run"
    mqgnn("train", graph, "-o", run, "--task", "link", "--epochs", 6, "--hidden", 32)
    pairs = [(user, shop) for user in range(50) for shop in range(SHOPS)]
    found = np.array(scores(run, graph, [{"source": f"u{u}", "target": f"s{s}"} for u, s in pairs]))
    visits = np.array([np.sum((users == user) & (shops == shop)) for user, shop in pairs])
    never, once, often = (found[visits.clip(0, 2) == count] for count in range(3))
    assert np.quantile(never, 0.9) < np.median(once) < np.median(often)
