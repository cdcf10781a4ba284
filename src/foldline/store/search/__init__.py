"""Finds archived passages by their words, and by their meaning where there is an embedder.

`passages` cuts messages up and `terms` says what is looked up. `indexing` writes the index, after
the archive and apart from it, and `index` reads the part that one line of boundaries may see.
`ranking` orders what it finds. `scan` needs no index. `attachment` is automatic recall.

No compaction waits for the index. It holds salted hashes, so the keys that are left after a
deletion say nothing. One ranking serves both databases.
"""
