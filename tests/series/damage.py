def damage(db, table, position):
    """Flip a bit in a table's record, beneath gemdb."""
    with db._store.write() as transaction:
        prefix = table.encode() + b"\0"
        keys = [bytes(key) for key, _ in transaction.raw.cursor()]
        key = [key for key in keys if key.startswith(prefix)][position]
        value = bytearray(transaction.raw.get(key))
        value[0] ^= 1
        transaction.raw.put(key, value)
