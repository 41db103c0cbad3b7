"""Compiles the kernels into numba's cache by running each learner, and each GA, on a few rows."""

import numpy as np

from stream_ecos import GARBFClassifier, SECoSClassifier, SECoSRegressor, optimise
from stream_ecos.service.kafka.batches import read_records
from stream_ecos.service.labels.index import compile_kernels

rows = np.random.default_rng(0).random((200, 4))
classes = (rows[:, 0] > 0.5).astype(int)
for model, labels in (
    (SECoSClassifier(), classes),
    (SECoSClassifier.paper(), classes),
    (SECoSRegressor(), rows[:, 0]),
):
    model.test_then_train(rows, labels)
    optimise(model, train=(rows, labels), test=(rows, labels), population=4, generations=2)
GARBFClassifier(random_state=0).fit(rows, classes)
compile_kernels()
read_records(b"", 0, ("", 0), 0, 0, 0, False)
