"""A random forest for hundreds of classes. It takes arrays, and imports no scikit-learn."""
