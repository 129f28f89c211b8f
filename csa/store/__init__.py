"""Everything under `.agent-runs/`.

`layout` says where each thing is, and `folders` makes the folders. `records` and `logs` read and write the files, and
`index` is a cache over them. Processes keep out of each other's way with `locks`, reach a launcher through its `inbox`,
wait for news with `watch`, and follow a repository that moves with `anchor`.
"""
