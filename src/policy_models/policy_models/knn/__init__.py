"""The nearest-neighbor policy family, `knn_vinn`."""
