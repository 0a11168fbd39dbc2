from tests.compatibility import surface


def test_nothing_public_is_lost_and_all_that_is_new_is_pinned():
    now, pinned = surface.current(), surface.pinned()
    assert not {line for line in pinned if not {line, f"{line}="} & now}, "a released program may use these"
    assert not now - pinned, "run: python -m tests.compatibility.surface"
