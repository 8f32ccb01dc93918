"""Decides whether a launch can race or hang, in any schedule, without a GPU."""
