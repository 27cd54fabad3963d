"""Comparing a JSON document with what a release gave. Fields may have been added since."""

FOR_PEOPLE = {"reason", "text", "message", "remedy", "problem", "does"}  # these may be reworded


def assert_holds(found, expected, where):
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in found, f"{where}.{key} is gone"
            if key not in FOR_PEOPLE:
                assert_holds(found[key], value, f"{where}.{key}")
    elif isinstance(expected, list):
        for index, (item, wanted) in enumerate(zip(found, expected, strict=True)):
            assert_holds(item, wanted, f"{where}[{index}]")
    else:
        assert found == expected, where
