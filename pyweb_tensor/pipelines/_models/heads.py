"""An encoder of the BERT family, with the head for a task. Each gives float32 logits."""

import pyweb_tensor as pw
from pyweb_tensor import nn
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor.nn import functional as F
from pyweb_tensor.pipelines._config import Config
from pyweb_tensor.pipelines._models.bert import Bert
from pyweb_tensor.pipelines._models.layers import Dense, Norm, Table, Weights, activation, stored

# The names of a head's layers in BERT and DistilBERT, and then in all the others.
CLASSIFIERS = {
    "bert": ("pooler.dense", "classifier"),
    "distilbert": ("pre_classifier", "classifier"),
}
USUAL_CLASSIFIER = "classifier.dense", "classifier.out_proj"
PREDICTORS = {
    "bert": tuple(
        f"cls.predictions.{x}"
        for x in ("transform.dense", "transform.LayerNorm", "decoder", "bias")
    ),
    "distilbert": (
        "vocab_transform",
        "vocab_layer_norm",
        "vocab_projector",
        "vocab_projector.bias",
    ),
}
USUAL_PREDICTOR = "lm_head.dense", "lm_head.layer_norm", "lm_head.decoder", "lm_head.bias"


class TextClassifier(nn.Module):
    """A logit for each label, from the first token."""

    def __init__(self, config: Config, weights: Weights) -> None:
        super().__init__()
        self.encoder = Bert(config, weights)
        kind, width = config["model_type"], self.encoder.width
        first, second = CLASSIFIERS.get(kind, USUAL_CLASSIFIER)
        self.act = F.relu if kind == "distilbert" else pw.tanh
        self.dense = Dense(weights, width, {first: width})
        self.classifier = Dense(weights, width, {second: len(config.labels)})

    def forward(self, ids: Tensor, types: Tensor | None = None) -> Tensor:
        logits: Tensor = self.classifier(self.act(self.dense(self.encoder(ids, types)[:, 0])))
        return logits.astype(pw.float32, copy=False)


class TokenClassifier(nn.Module):
    """For each token, a logit for each label."""

    def __init__(self, config: Config, weights: Weights, name: str = "classifier") -> None:
        super().__init__()
        self.encoder = Bert(config, weights)
        self.classifier = Dense(weights, self.encoder.width, {name: len(config.labels)})

    def forward(self, ids: Tensor, types: Tensor | None = None) -> Tensor:
        logits: Tensor = self.classifier(self.encoder(ids, types))
        return logits.astype(pw.float32, copy=False)


def span_finder(config: Config, weights: Weights) -> TokenClassifier:
    """For each token, the logits that an answer starts there, and that it ends there."""
    return TokenClassifier(
        Config(config.values | {"id2label": None, "num_labels": 2}), weights, "qa_outputs"
    )


class MaskPredictor(nn.Module):
    """A logit for each token of the vocabulary, at the `places` `(batch, count)` alone."""

    def __init__(self, config: Config, weights: Weights) -> None:
        super().__init__()
        self.encoder = Bert(config, weights)
        kind, width, count = config["model_type"], self.encoder.width, self.encoder.vocab_size
        dense, norm, head, bias = PREDICTORS.get(kind, USUAL_PREDICTOR)
        key = {"bert": "hidden_act", "distilbert": "activation"}.get(kind)
        self.act = activation(config, key, "gelu") if key else F.gelu
        self.dense = Dense(weights, width, {dense: width})
        self.norm = Norm(weights, norm, width, self.encoder.eps)
        is_tied = config.get("tie_word_embeddings", True) and f"{head}.weight" not in weights
        self.head = self.encoder.words if is_tied else Table(weights, head, count, width)
        bias = f"{head}.bias" if f"{head}.bias" in weights else bias
        self.bias = stored(weights.take(bias, count), pw.float32)

    def forward(self, ids: Tensor, types: Tensor, places: Tensor) -> Tensor:
        hidden = self.encoder(ids, types)
        rows = places + ids.shape[1] * pw.arange(len(ids))[:, None]
        x = pw.take(hidden.reshape(-1, self.encoder.width), rows, axis=0, mode="clip")
        return self.head.project(self.norm(self.act(self.dense(x)))) + self.bias
