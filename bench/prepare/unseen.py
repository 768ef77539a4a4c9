"""Architectures that no kernel was tuned on. They show whether the tuning carries over, so never tune on them."""

from functools import partial

from bench.prepare.modules import Hosted
from bench.prepare.workload import Workload, classifier, floats, text

UNSEEN = {
    "convnext": Workload(classifier("ConvNext"), floats(1, 3, 224, 224)),
    "swin": Workload(classifier("Swin"), floats(1, 3, 224, 224)),
    "segformer": Workload(partial(Hosted, "SegformerForSemanticSegmentation", num_labels=19), floats(1, 3, 512, 512)),
    "wav2vec2": Workload(partial(Hosted, "Wav2Vec2ForCTC"), floats(1, 80000)),
    "gpt2": Workload(partial(Hosted, "GPT2Model", use_cache=False), text(1, 256)[:1]),
}
