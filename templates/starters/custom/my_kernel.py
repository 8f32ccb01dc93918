"""The expected outputs. The function gets whichever inputs, scalars and axes it names."""


def expected(total, x):
    return {"total": total + x.sum(dtype=x.dtype)}
