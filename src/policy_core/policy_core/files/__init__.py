"""Reading and writing files: caches, documents, tables and atomic outputs."""
