"""Write a network as one ONNX file with its clip settings inside, checked against torch."""
