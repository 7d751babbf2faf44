"""Frozen results: what the methods yield and the store keeps."""
