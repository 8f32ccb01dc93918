"""MSCCL schedules: read them, build the usual ones, and check them."""

from ptxgen.msccl.builtin import builtin_schedule
from ptxgen.msccl.checker import check_schedule, verify_schedule
from ptxgen.msccl.model import Schedule
from ptxgen.msccl.reader import read_schedule

__all__ = ["Schedule", "builtin_schedule", "check_schedule", "read_schedule", "verify_schedule"]
