"""A PTX interpreter that serves as a backend where there is no GPU."""

from ptxgen.sim.budgets import Budgets
from ptxgen.sim.simulator import Simulator

__all__ = ["Budgets", "Simulator"]
