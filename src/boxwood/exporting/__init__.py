"""Writing a model as one ONNX file, and making sure of it. None of this needs torch."""
