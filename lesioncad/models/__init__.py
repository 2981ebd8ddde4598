"""Trained weights, their model cards, and ONNX inference."""
