"""Running a trained model on pictures, without torch."""
