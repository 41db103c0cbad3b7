from hypothesis import given, settings
from hypothesis import strategies as st

from stream_ecos.service.kafka.assignor import divide


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.integers(0, 20),
    st.dictionaries(st.text(max_size=2), st.sets(st.integers(0, 25)).map(list), min_size=1),
)
def test_each_shard_has_one_owner_and_the_shares_are_even(shards, held):
    shares = divide(shards, held)
    assert sorted(shard for share in shares.values() for shard in share) == list(range(shards))
    assert max(map(len, shares.values())) - min(map(len, shares.values())) <= 1
    assert divide(shards, shares) == shares


def test_a_newcomer_takes_only_what_it_must():
    assert divide(1, {"a": [], "z": [0]}) == {"a": [], "z": [0]}
    assert divide(6, {"a": [0, 1, 2], "b": [3, 4, 5], "c": []}) == {"a": [0, 1], "b": [3, 4], "c": [5, 2]}
