"""The image track's jobs. They need the `images` extra."""

from envmap.workflows.fewshot.classifier import Classifier, Prediction
from envmap.workflows.fewshot.compare import compare
from envmap.workflows.fewshot.evaluate import evaluate
from envmap.workflows.fewshot.predict import predict
from envmap.workflows.fewshot.train import train

__all__ = ["Classifier", "Prediction", "compare", "evaluate", "predict", "train"]
