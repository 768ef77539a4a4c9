"""Architectures that no kernel was tuned on. They show whether the tuning carries over, so never tune on them.

Once one has been profiled, it moves to the group `others`, and a new one takes its place.
"""

from functools import partial

from bench.prepare.modules import Hosted
from bench.prepare.workload import Workload, classifier, floats, text

UNSEEN = {
    "regnet": Workload(classifier("RegNet"), floats(1, 3, 224, 224)),
    "mobilevit": Workload(classifier("MobileViT"), floats(1, 3, 256, 256)),
    "depth-anything": Workload(partial(Hosted, "DepthAnythingForDepthEstimation"), floats(1, 3, 518, 518)),
    "t5-encoder": Workload(partial(Hosted, "T5EncoderModel"), text(1, 256)),
    "ast": Workload(partial(Hosted, "ASTForAudioClassification", num_labels=527), floats(1, 1024, 128)),
}
