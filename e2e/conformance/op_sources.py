"""For each key of the op table, where its samples come from: PyTorch's OpInfos by name, or calls of our own."""

from table import torch


def _nn(*names):
    return [f"nn.functional.{name}" for name in names]


def _each_rank(stem):
    return _nn(*(f"{stem}{rank}d" for rank in (1, 2, 3)))


def _sizes(make):
    x = make(3, 1, 5)
    for query in (torch.ops.aten.sym_size.int, torch.ops.aten.sym_stride.int):
        query(x, 0), query(x, -1)
    for name in ("sym_numel", "sym_storage_offset", "sym_is_contiguous"):
        getattr(torch.ops.aten, name).default(x)


def _copies(make):
    for target, source in [((3, 4), (3, 4)), ((2, 3, 4), (3, 1)), ((), ()), ((0, 2), (2,))]:
        make(*target).copy_(make(*source))
        torch.zeros(target).copy_(make(*source))


def _unchanged(make):
    for shape in [(), (0,), (3, 4)]:
        for name in ("detach", "lift_fresh_copy", "_conj_physical"):
            getattr(torch.ops.aten, name).default(make(*shape))


def _folds(make):
    torch.nn.functional.fold(make(2, 12, 12), (4, 5), 2)
    torch.nn.functional.fold(make(6, 12), (6, 7), (3, 2), dilation=(1, 2), padding=(1, 1), stride=2)


def _masks(make):
    x, rows = make(4, 3, 5), torch.tensor([True, False, True, True])
    x[rows], x[:, x[0] > 0], x[rows, :, torch.tensor([-1, 0, 2])], x[rows & False]
    x[x > 0] = make()
    x[rows] = make(3, 1, 5)
    x[:, x[0] > 0] = make(4, 1)
    x[:, torch.tensor([[-1], [0]]), torch.tensor([1, 3])] = make(1, 1, 2, 2)
    x.index_put((torch.tensor([0, 3, 0, 0]),), make(4, 1, 5), accumulate=True)


def _shrinking(make):
    for mode in ("bilinear", "bicubic"):
        for options in ({"size": (5, 31)}, {"scale_factor": 0.3}, {"size": (1, 6), "align_corners": True}):
            torch.nn.functional.interpolate(make(2, 2, 17, 23), mode=mode, antialias=True, **options)


def _enlarging(make):
    for corners in (False, True):
        torch.ops.aten.upsample_bilinear2d.default(make(2, 3, 4, 5), [7, 11], corners)
    torch.ops.aten.upsample_bilinear2d.default(make(1, 2, 4, 5), [6, 11], False, 1.7, 2.3)


def _statistics(make):
    for training in (False, True):
        arguments = make(3, 4, 5), make(4), make(4), make(4), make(4).abs()
        torch.ops.aten._native_batch_norm_legit_functional(*arguments, training, 0.3, 1e-3)
        torch.ops.aten._native_batch_norm_legit_no_training(*arguments, 0.3, 1e-3)
    torch.ops.aten._native_batch_norm_legit_no_training(make(3, 4), None, None, make(4), make(4).abs(), 0.1, 1e-5)


def _bags(make):
    ids, offsets = torch.tensor([4, 0, 1, 1, 3]), torch.tensor([0, 2, 2])
    for mode in range(3):
        torch.ops.aten._embedding_bag(make(5, 3), ids, offsets, False, mode)


def _moments(make):
    for unbiased in (False, True):
        torch.ops.aten.var.dim(make(3, 4, 5), [0, -1], unbiased, unbiased)


_SAME_NAME = """
    abs acos acosh add addmm amax amin any arange argmax argmin as_strided asin asinh atan atan2 atanh bitwise_and
    bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift bitwise_xor bmm bucketize cat ceil clamp clone
    constant_pad_nd cos cosh cummax cummin cumprod cumsum diagonal div empty empty_permuted empty_strided eq erf exp
    expand expm1 fill flip floor floor_divide fmod full full_like gather ge gt index_copy index_select isinf isnan le
    log log10 log1p log2 logical_and logical_not logical_or logical_xor logit lt masked_fill masked_scatter
    masked_select max maximum mean min minimum mm mul narrow native_layer_norm ne neg nonzero ones ones_like permute pow
    prod reciprocal remainder repeat repeat_interleave resize_ roll round rsqrt rsub scalar_tensor scatter scatter_add
    scatter_reduce searchsorted select select_scatter sigmoid sign sin sinh slice slice_scatter sort split
    split_with_sizes sqrt squeeze stack sub sum t tan tanh topk transpose tril triu trunc unbind unfold unsqueeze
    var_mean view view_as_complex view_as_real where zeros zeros_like grid_sampler_2d
    _native_batch_norm_legit max_pool2d_with_indices_backward
"""
_FUNCTIONAL = """
    adaptive_avg_pool1d adaptive_max_pool2d adaptive_max_pool3d avg_pool1d avg_pool2d avg_pool3d elu embedding gelu glu
    hardshrink hardsigmoid hardswish hardtanh leaky_relu linear max_pool2d pixel_shuffle pixel_unshuffle relu
"""
_CONVOLUTIONS = _each_rank("conv") + _each_rank("conv_transpose")

SOURCES = {
    **{key: [key] for key in _SAME_NAME.split()},
    **{key: _nn(key) for key in _FUNCTIONAL.split()},
    **{f"{mode}_pad{rank}d": _nn("pad") for mode in ("reflection", "replication") for rank in (1, 2, 3)},
    **{f"sym_{name}": [_sizes] for name in ("size", "stride", "numel", "storage_offset", "is_contiguous")},
    **{key: [_unchanged] for key in ("detach", "lift_fresh", "_conj_physical")},
    "_adaptive_avg_pool2d": _nn("adaptive_avg_pool2d"),
    "_adaptive_avg_pool2d_backward": _nn("adaptive_avg_pool2d"),
    "_adaptive_avg_pool3d": _nn("adaptive_avg_pool3d"),
    "_cdist_forward": ["cdist"],
    "_embedding_bag": [_bags],
    "_embedding_bag_forward_only": _nn("embedding_bag"),
    "_fft_c2c": ["fft.ifft", "fft.fftn", "fft.ihfftn", "fft.hfft2"],
    "_fft_c2r": ["fft.irfft", "fft.irfftn", "fft.hfft"],
    "_fft_r2c": ["fft.rfft", "fft.rfftn", "fft.fft2", "stft"],
    "_local_scalar_dense": ["item"],
    "_log_softmax": ["log_softmax"],
    "_native_batch_norm_legit_functional": [_statistics],
    "_native_batch_norm_legit_no_training": [_statistics],
    "_pdist_forward": _nn("pdist"),
    "_softmax": ["softmax"],
    "_to_copy": ["bool", "byte", "char", "short", "int", "long", "half", "bfloat16", "float"],
    "_upsample_bicubic2d_aa": [_shrinking],
    "_upsample_bilinear2d_aa": ["_upsample_bilinear2d_aa", _shrinking],
    "alias": ["alias_copy"],
    "avg_pool2d_backward": _nn("avg_pool2d"),
    "col2im": [_folds],
    "convolution": _CONVOLUTIONS,
    "convolution_backward": _CONVOLUTIONS,
    "copy": [_copies],
    "copy_": [_copies],
    "embedding_dense_backward": _nn("embedding"),
    "grid_sampler_3d": _nn("grid_sample"),
    "index": ["__getitem__", _masks],
    "index_put": ["index_put", _masks],
    "index_put_": ["index_put", _masks],
    "max_pool2d_with_indices": _nn("max_pool2d"),
    "max_pool3d_with_indices": _nn("max_pool3d"),
    "native_group_norm": _nn("group_norm"),
    "native_group_norm_backward": _nn("group_norm"),
    "native_layer_norm_backward": _nn("layer_norm"),
    "resize": ["resize_"],
    "upsample_bilinear2d": [*_nn("interpolate", "upsample_bilinear"), _enlarging],
    "upsample_nearest2d": _nn("interpolate", "upsample_nearest"),
    "var": ["var", _moments],
}
