import lark.lark

from foreplan.plan.cel.grammar import kept_at

EXPR = "a.b[0] > 1 && true ? 'x' : f(null, -2.5)"


def test_the_tables_are_built_once_and_parse_as_the_library_does(tmp_path, monkeypatch):
    from celpy.celparser import CELParser

    expected = CELParser().parse(EXPR)
    assert kept_at(tmp_path / "tables").parse(EXPR) == expected
    monkeypatch.delattr(lark.lark, "load_grammar")
    assert kept_at(tmp_path / "tables").parse(EXPR) == expected
    assert len([*tmp_path.iterdir()]) == 1


def test_tables_that_are_damaged_or_cannot_be_kept_do_no_harm(tmp_path):
    kept_at(tmp_path / "tables")
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:100])
    assert kept_at(tmp_path / "tables").parse(EXPR) == kept_at(tmp_path / "absent" / "tables").parse(EXPR)
