"""Prepared TensorFlow Datasets, read and written on the local disk and without TensorFlow."""
