"""What `docs.search` and `memory.search` share: words, passages, vectors and the index that holds them."""
