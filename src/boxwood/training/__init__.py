"""From a data set to a saved model."""
