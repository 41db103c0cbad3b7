"""SECoS as a river classifier."""

from stream_ecos.learners.classifier import Classifier
from stream_ecos.secos.estimator import SECoS


class SECoSClassifier(SECoS, Classifier):
    """A Simple Evolving Connectionist System: a bounded set of prototype nodes, learned in one pass.

    It takes raw features: numbers in any units, bools, times, categories and text, and None, NaN or an absent
    key as missing. Features and classes may appear at any time. The same rows in the same order give the same
    model, bit for bit, however they are batched.

    Parameters
    ----------
    max_nodes
        The node budget. At the budget, a new node replaces one that is redundant or contradicted.
    active_nodes
        How many of the nearest nodes vote, up to 16.
    sensitivity_threshold
        A row that activates no node this much becomes a node. Activation is 1 on a node and falls with distance.
    error_threshold
        So does a row that is misclassified, or whose own class misses a full vote by more than this.
    learning_rate_one
        How far the winning node moves toward any other row.
    learning_rate_two
        How far active nodes' outputs move toward a row's label.
    aggregation_distance, aggregation_difference
        Two nodes merge when they are closer than the first (as 1 - activation), and no output differs by as
        much as the second. Zero merges none.
    relevance_rate
        The step with which feature relevances are learned.
    linear_rate
        How readily the wide model, over categories, words and curves of numbers, learns. Zero leaves it out.
    rules
        "adaptive", or "paper" for the published network; see `paper`.
    label_delay
        How many rows are answered, at most, before a row's label is learned. The model then learns how far to
        trust its parts from what they knew when the row was answered.
    kinds
        How to read fields, where it should not be inferred: "number", "category", "time", "text" or "ignore".
    hidden_rate
        The step of the hidden layer that finds interactions. Zero leaves it out, which is quicker.
    forgetting_rate
        How quickly the wide model grows unsure of what it has learned, and so follows drift.
    kinds
        How some fields are read, such as `{"store": "category"}`: "number", "category", "time", "text" or "ignore".
        The kinds of the others are inferred.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> evaluate.progressive_val_score(datasets.ImageSegments(), SECoSClassifier(), metrics.Accuracy()).get() > 0.95
    True
    """

    _regression = False
