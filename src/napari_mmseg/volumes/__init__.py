"""What is taken away from a labelled volume: meshes, connected shares, shares by slice, partial volumes and maps.

Each is computed block by block, in the same way for a result in memory and for one in tiles. The public functions run
a generator of `Progress`, whose name ends in `_steps`, to its end. Start reading at `blocks.py`.
"""
