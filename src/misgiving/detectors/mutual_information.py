"""The mutual information between the prediction and the weights (Houlsby et al., 2011)."""

from torch import Tensor

from misgiving.detectors.base import Detector, Reference
from misgiving.errors import NotApplicableError
from misgiving.features.outputs import Outputs


class MutualInformation(Detector):
    """The entropy of the mean prediction less the mean entropy of the draws, which is their mean KL from that mean."""

    name = "mutual_information"

    def _fit(self, reference: Reference) -> None:
        if reference.val.draws is None:
            raise NotApplicableError("the model is neither sampled nor an ensemble")

    def _score(self, outputs: Outputs) -> Tensor:
        assert outputs.draws is not None
        log_p = outputs.draws.double().log_softmax(2)
        log_mean = log_p.logsumexp(1, keepdim=True).log_softmax(2)
        return (log_p.exp() * (log_p - log_mean)).sum(2).mean(1).clamp_min(0)
