"""The models: parameter declarations and one PyTensor function each."""
