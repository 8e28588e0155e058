"""The DTW index, which runs stages 1 to 3 of every query. It knows series, and nothing of music.

To follow an exact query, start at `ExactIndex.nearest` in `index` and read on in this order:

1. `exact` runs a batch of queries, and shares it among threads.
2. `route` chooses the pages to read, with the R-tree.
3. `cascade` is the kernel that filters those pages' segments by LB_PAA (which is in `codes`), then
   by LB_Keogh (`gemdb.dtw.bounds`), and computes LDTW for those that remain (`gemdb.dtw.ldtw`).

`windows` takes the place of 1 and 3 for the windows of a hum. New segments go through `growth`,
`packing` and `groups`, into the pages that `layout` describes.
"""
