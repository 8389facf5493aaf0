"""Front ends: each turns source in one language into a model."""
