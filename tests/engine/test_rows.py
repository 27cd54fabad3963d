import pytest
from hypothesis import given
from hypothesis import strategies as st

from foreplan.errors import ForeplanError
from foreplan.plan.inputs import bind
from foreplan.plan.model import Input, Step
from foreplan.plan.plan import Plan
from foreplan.project.rows import read_rows

CSV = 'candidate_id,name,salary,remote\n007,"Zoë, Jr",90000,yes\n012,Bo,1234.5,\n'
ROWS = [
    {"candidate_id": "007", "name": "Zoë, Jr", "salary": 90000, "remote": True},
    {"candidate_id": "012", "name": "Bo", "salary": 1234.5, "remote": False},
]
INPUTS = (
    Input(name="candidate_id"),
    Input(name="name"),
    Input(name="salary", type="number"),
    Input(name="remote", type="boolean", default=False),
)
SEMICOLONS = "candidate_id;name;salary;remote\n007;Zoë, Jr;90000;TRUE\n012;Bo;1234,5;\n"


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content, name="rows.csv", inputs=INPUTS):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        plan = Plan(title="t", inputs=inputs, steps=(Step(id="a"),))
        found = read_rows(path.relative_to(tmp_path), plan)
        read.notices = "\n".join(map(str, found.notices))
        return [bind(plan, row.given) for row in found.rows]

    return read


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        CSV.replace("\n", "\r\n").encode("utf-8-sig"),
        CSV.replace("\n", "\r"),
        CSV.encode("cp1252"),
        CSV.replace("1234.5,", "1234.5"),
        CSV.replace("012", "Candidate ID,Name,Salary,Remote\n012"),
        "| candidate_id | name | salary | remote |\n|---|:-:|--:|-|\n"
        "| 007 | Zoë, Jr | 90000 | yes |\n| 012 | Bo | 1234.5 | |\n",
        " candidate_id | name | salary | remote\n----+----+----+----\n"
        " 007 | Zoë, Jr | 90000 | yes\n 012 | Bo | 1234.5 |\n",
        SEMICOLONS,
        "sep=;\n" + SEMICOLONS,
        SEMICOLONS.replace(";", "\t").encode("utf-16"),
        "Candidates for May,,,\n\n" + CSV.replace("\n0", "\n,,,\n\n0"),
        CSV.replace("candidate_id,name", " Candidate ID , NAME"),
        CSV.replace("remote", "remote,notes").replace("yes", "yes,call first"),
        CSV.replace("\n", ",,\n"),
        CSV.replace("007", '="007"'),
        CSV.replace("012", CSV.split("\n")[0] + "\n012"),
        '{"candidate_id": "007", "Name": "Zoë, Jr", "salary": 90000, "remote": true}\n\n'
        '{"candidate_id": "012", "name": "Bo", "salary": "1234.5", "remote": null}',
    ],
)
def test_every_way_of_saving_gives_the_same_rows(read, content):
    assert read(content) == ROWS


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("1.234,5", 1234.5),
        ("1,234.5", 1234.5),
        ("1.234.567", 1234567),
        ("90\xa0000", 90000),
        ("0,125", 0.125),
    ],
)
def test_numbers_that_have_one_meaning(read, cell, value):
    assert read(f"candidate_id;name;salary\n1;a;{cell}\n")[0]["salary"] == value


@pytest.mark.parametrize(
    "content",
    [
        "candidate_id;name;salary\n1;a;1.234\n",
        "candidate_id;name;salary\n1;a;1,234\n",
        "candidate_id\tname\tsalary\n1\ta\t1.234\n",
        'candidate_id,name,salary\n1,a,"1,234"\n',
        'candidate_id,name,salary\n1,a,1.234\n2,b,"0,5"\n',
    ],
)
def test_an_ambiguous_number_is_never_guessed(read, content):
    with pytest.raises(
        ForeplanError, match=r"rows.csv:2: .* could mean 1234 or 1.234\n  Write 1234, or 1.2340"
    ):
        read(content)


def test_a_point_is_decimal_between_commas_but_ambiguous_in_a_lone_column(read):
    assert read("candidate_id,name,salary\n1,a,1.234\n")[0]["salary"] == 1.234
    with pytest.raises(ForeplanError, match="could mean"):
        read("salary\n1.234\n", inputs=INPUTS[2:])


def test_all_problems_are_named_at_once_by_line(read):
    rows = (
        '1,"two\nlines",5\n2,,lots\n1,"two\nlines",5.0\n3,Doe, Jo,5\n1.23457E+15,a,5\n#N/A,b,5\nTotal,,25\n'
    )
    with pytest.raises(ForeplanError) as caught:
        read("candidate_id,name,salary\n" + rows)
    found = [line for line in str(caught.value).split("\n") if line.startswith("rows.csv")]
    expected = [
        '4: error: "name" has no value',
        '4: error: The input "salary" must be a number',
        "5: error: this row repeats line 2",
        '7: error: "5" is in no column',
        '8: error: "candidate_id" is 1.23457E+15',
        '9: error: "candidate_id" is the spreadsheet error',
        "10: error: this looks like a row of totals",
    ]
    for line, start in zip(found, expected, strict=True):
        assert line.startswith(f"rows.csv:{start}")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CSV.replace("remote", "remot"), r':1: .*"remot" is not an input.*\n  Did you mean "remote"'),
        ("candidate_id,name\n1,a\n2,b\n", r'\A[^\n]*:1: error: no column gives "salary"\n[^\n]*\Z'),
        (CSV.replace("remote", "Name"), ':1: error: two columns give "name"'),
        ("007,Bo,5\n", ":1: error: there is no header"),
        ("candidate_id,name,salary\n", "there are no rows"),
        (CSV + '3,"Al,5\n4,Jo,6\n', ":4: error: this row is not valid CSV"),
        (b"PK\3\4", "this is a workbook"),
        (
            '{"name": "a"}\n{oops}\n[1]\n',
            r"(?s):1: .*:2: error: this is not valid JSON.*:3: .*not a JSON object",
        ),
        ('{\n"name": "a"\n}', ":1: error: this JSON spans several lines"),
    ],
)
def test_refusals_name_the_line_and_the_cause(read, content, message):
    with pytest.raises(ForeplanError, match=message):
        read(content)


def test_a_missing_file_and_a_plan_without_inputs_are_refused(read, tmp_path):
    with pytest.raises(ForeplanError, match="has no inputs"):
        read(CSV, inputs=())
    with pytest.raises(ForeplanError, match="cannot read"):
        read_rows(tmp_path / "absent.csv", Plan(title="t", inputs=INPUTS, steps=(Step(id="a"),)))


@given(
    st.sampled_from([CSV, SEMICOLONS, "{", "sep="]),
    st.text(',;"\n\t1.{}=é') | st.text(),
    st.binary(max_size=2),
)
def test_any_file_gives_whole_rows_or_a_refusal(read, start, text, tail):
    try:
        rows = read((start + text).encode() + tail)
    except ForeplanError as error:
        assert "rows.csv" in str(error)
    else:
        assert rows and all(row.keys() == ROWS[0].keys() for row in rows)


EMAIL = (Input(name="email"),)
PAY = (Input(name="invoice"), Input(name="amount", type="number"))
PLACE = (Input(name="name"), Input(name="city", default="Oslo"))


@pytest.mark.parametrize(
    ("inputs", "content", "message"),
    [
        (EMAIL, "ann@x\nbob@x\nemail\nzoe@x\n", r"(?s):1: .*above the header on line 3.*:2: .*above"),
        (EMAIL, "ann@x,\nemail,name\nzoe@x,Zoe\n", ":1: error: this row is above the header"),
        (PLACE, "Ann\nname,city\nZoe\nYu,Rome\n", ":1: error: this row is above the header"),
        (PAY, "A-1,80\ninvoice,amount\nZ-1,5\n", ":1: error: this row is above the header"),
        (EMAIL, "email\nann@x\nEmail\nbob@x\n", ":3: error: this looks like a second header"),
        (PLACE, "name,city\nAnn,Rome\ncity,name\nBern,Bo\n", ":3: error: this looks like a second header"),
        (EMAIL, "email\n-----\nann@x\n(1 row)\n", ':4: error: ".1 row." does not look like a row'),
        (EMAIL, "email\nann@x\n# bob has left\n", ":3: .* does not look like a row"),
        (EMAIL, "| email |\n|---|\n| ann@x |\n|---|\n", ":4: .* does not look like a row"),
        (EMAIL, "email,name\nann@x,Ann\nExported today\n", ":3: error: this row has 1 cell"),
        (PAY, "invoice,amount\nA-1,80\nSubtotal,80\nB-1,5\n", ":3: error: this looks like a row of totals"),
        (PAY, "invoice,amount,note\nA-1,80,\nA-2,1,200,\n", ":3: error: this row has 4 cells"),
        (PAY, "invoice,amount,note,,\nA-2,1,200,,,\n", ":2: error: this row has 6 cells"),
        (PAY, "invoice,amount,note\nA-1,80\nA-2,1,200\n", ":3: error: 1,200 may be one number or two"),
        (PLACE, "name,city,note\nDoe, Jo,Rome,\n", ":2: error: this row has 4 cells"),
        (PLACE, "name,city,note\nAnn,Rome,\nBo,call first\n", ":3: error: this row has 2 cells"),
        (PLACE, 'name,city,note\nAnn,Rome,\nBo,",\nCy,",\n', ':3: error: a lone " joins this row'),
    ],
)
def test_no_row_is_dropped_invented_or_shifted(read, inputs, content, message):
    with pytest.raises(ForeplanError, match=message):
        read(content, inputs=inputs)


def test_what_was_assumed_is_reported(read):
    assert read(CSV) == ROWS and not read.notices
    assert read(("May\n" + CSV).encode("cp1252")) == ROWS
    assert "Windows-1252" in read.notices and "Zoë" in read.notices
    assert 'rows.csv:1: warning: "May" is taken for a title' in read.notices


@given(st.permutations(["name,city", "Ann,Rome", "Bo,", "Cy", "Di,Bern"]))
def test_lines_in_any_order_give_every_row_or_a_refusal(read, lines):
    try:
        rows = read("\n".join(lines), inputs=PLACE)
    except ForeplanError as error:
        assert "rows.csv:" in str(error)
    else:
        assert len(rows) + read.notices.count("taken for a title") == 4
        assert {"Ann", "Bo", "Di"} <= {row["name"] for row in rows}
