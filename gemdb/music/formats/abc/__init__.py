"""ABC, by version 2.1 of its standard and as people really write it.

`book` or `table` cuts a file into tunes, and `fragment` completes one that was typed. `tune` reads
each: `fields` parses its fields, `words` its titles and lyrics, and `voice` its lines of music, and
`playing` follows its repeats.
"""
