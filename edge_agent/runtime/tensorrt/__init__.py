"""TensorRT 10 and 11, on an NVIDIA GPU. Only `engines` and `precision` can be imported without it."""
