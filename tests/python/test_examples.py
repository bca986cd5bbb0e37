"""The manual's examples with the checkout's package. test_installed.py runs them all from pip's."""

from support import examples
from support.scripts import launch


def test_the_first_example_learns_under_launch(home):
    first, second = examples.accuracies("train", home, launch("dataset"))
    assert first == second > 0.85


def test_the_jax_example_trains_one_model_on_two_ranks(datasets):
    examples.check_jax(datasets[4])
