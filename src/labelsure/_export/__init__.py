"""Writing a calibrated model as an ONNX graph."""
