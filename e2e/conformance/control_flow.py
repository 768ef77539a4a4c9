"""Branches and loops. Dynamo traces their bodies and cannot see through a lazy torch, so they import it."""


def branch(x):
    import torch

    return torch.cond(x.sum() > 0, lambda x: (x.sin(), x * 2), lambda x: (x.cos(), x - 1), (x,))


def nested_branches(x, flag):
    import torch

    def inner(x):
        return torch.cond(x.max() > 1, lambda x: -x, lambda x: x * x.sum(), (x,))

    return torch.cond(flag, inner, lambda x: x + 1, (x,)).tanh()


def branch_on_size(x):
    import torch

    return torch.cond(x.shape[0] > 4, lambda x: x.sin(), lambda x: x.cos(), (x,))


def each_row(xs, y):
    from torch._higher_order_ops import map as map_rows

    return map_rows(lambda x, y: x * y + x.sum(), xs, y)


def each_row_of_each(xs):
    from torch._higher_order_ops import map as map_rows

    return map_rows(lambda x: map_rows(lambda row: row * row.sum(), x), xs)


def recurrence(xs, state, weight):
    from torch._higher_order_ops import scan

    def step(state, x):
        following = (state @ weight + x).tanh()
        return following, following * 2

    return scan(step, state, xs)


def take_first(x, counts):
    import torch

    length = counts.sum().item()
    torch._check(length >= 0)
    torch._check(length <= x.shape[0])
    return x[:length] * 2, x.sum() * length
