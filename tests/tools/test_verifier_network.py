import numpy as np

from tools.verifier_network import Lesson, fit_network


def test_the_network_learns_what_no_linear_score_can():
    random, right = np.random.default_rng(0), np.arange(8) == 2

    def lesson():
        errors = random.normal(0, np.repeat(np.where(right, 0.3, 1.5), 10))[:, None]
        nothing = np.zeros((8, 1), np.float32)
        return Lesson(errors.astype(np.float32), np.full(8, 10), nothing, right, 1.0, ("error",))

    network = fit_network([lesson() for _ in range(300)], [0])
    evidence = [network.evidence({"error": lesson().notes[:, 0]}) for _ in range(50)]
    assert (np.reshape(evidence, (50, 8, 10)).sum(axis=2).argmax(axis=1) == 2).mean() > 0.95
