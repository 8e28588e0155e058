def damage(db, table, position):
    """Flip a bit in a table's record, beneath gemdb."""
    with db._store.write() as transaction:
        prefix = table.encode() + b"\0"
        keys = list(transaction.records.keys_from(b""))
        key = [key for key in keys if key.startswith(prefix)][position]
        value = bytearray(transaction.records.get(key))
        value[0] ^= 1
        transaction.records.put(key, value)
