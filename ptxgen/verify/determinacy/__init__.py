"""Decides whether every other schedule would have synchronised in the same way.

It reads the records that `spin` and `order` kept, and adds a `ScheduleDependence` wherever another schedule
could differ. Taint analysis then drops those that change only data. It never chooses a schedule.
"""
