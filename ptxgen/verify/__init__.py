"""Decides whether a launch can race or hang, in any schedule, without a GPU."""

from ptxgen.sim.budgets import Budgets
from ptxgen.verify.verifier import Verifier

__all__ = ["Budgets", "Verifier"]
