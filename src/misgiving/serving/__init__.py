"""Deploying a monitor: as one ONNX file, or as an HTTP service."""
