"""The jobs, in the order in which they run.

Each is a function of `quick` and of the arguments listed here, which yields records. They are named
and not imported, so that only the worker starts JAX.
"""

JOBS = {
    "copy": ("bandwidth", "copy"),
    "linear-squared": ("linear", "to_the_optimum", "squared_error", "the device"),
    "linear-logistic": ("linear", "to_the_optimum", "log_loss", "the device"),
    "linear-batch": ("descent", "batch"),
    "gradient": ("bandwidth", "gradient"),  # on the code that the last job compiled
    "linear-sgd": ("descent", "epoch"),
    "linear-numpy": ("linear", "to_the_optimum", "log_loss", "NumPy"),
    "minimize-rows": ("minimize", "rows"),
    "minimize-small": ("minimize", "small"),
    "minimize-large": ("minimize", "large"),
    "minimize-many": ("minimize", "many"),
    "least-squares": ("least_squares", "decay"),
    "trees-numpy": ("boosting", "boost", "trees", "NumPy"),
    "stumps-numpy": ("boosting", "boost", "stumps", "NumPy"),
    "exact-numpy": ("boosting", "boost", "exact", "NumPy"),
    "trees-device": ("boosting", "boost", "trees", "the device"),
    "stumps-device": ("boosting", "boost", "stumps", "the device"),
    "exact-device": ("boosting", "boost", "exact", "the device"),
    "histograms": ("histograms", "layouts"),
    "batch-size": ("linear", "batch_sizes"),
    "steps-per-check": ("loops", "steps_per_check"),  # this and the next empty JAX's caches
    "graph-capture": ("loops", "graph_capture"),
}
