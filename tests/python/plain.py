"""Has no annotation: `python -m nvtx` makes a range of each call."""


def leaf():
    pass


def branch():
    leaf()
    leaf()


branch()
branch()
