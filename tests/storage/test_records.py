from hypothesis import given
from hypothesis import strategies as st

from gemdb.storage.records import OverlaidRecords, RecordOverlay, Records

KEYS = st.binary(min_size=1, max_size=2).map(lambda key: bytes(byte % 8 for byte in key))
CHANGES = st.lists(st.tuples(KEYS, st.none() | st.binary(max_size=3)), max_size=80)


def change(records, twin, key, value):
    if value is None:
        assert records.delete(key) == (twin.pop(key, None) is not None)
    else:
        records.put(key, value)
        twin[key] = value


@given(st.lists(CHANGES, max_size=3), KEYS)
def test_layers_of_changes_read_like_a_dict(layers, first):
    records, twin = Records(), {}
    for changes in layers:
        records = OverlaidRecords(RecordOverlay(), records)
        for key, value in changes:
            change(records, twin, key, value)
    assert list(records.items_from(first)) == sorted(i for i in twin.items() if i[0] >= first)


@given(CHANGES, CHANGES, CHANGES)
def test_a_scan_survives_changes(stored, earlier, meanwhile):
    records, twin = Records(), {}
    for changes in (stored, earlier):
        records = OverlaidRecords(RecordOverlay(), records)
        for key, value in changes:
            change(records, twin, key, value)
    untouched, seen = set(twin) - set(dict(meanwhile)), []
    for key in records.keys_from(b""):
        assert key in twin
        seen.append(key)
        if meanwhile:
            change(records, twin, *meanwhile.pop())
            next(records.keys_from(b""), None)
    assert seen == sorted(set(seen)) and untouched <= set(seen)
