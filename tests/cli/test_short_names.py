"""A dated run's id may be given as the first words after its date."""

LOGIN, LOGOUT = "2027-01-04-add-login-page", "2027-01-05-add-logout"
OFFER = '### a\n- tool: offer\n- args: {{"who": "{}"}}'


def run(cli, *ids):
    for id in ids:
        cli.plan(OFFER.format(id), f"plans/{id}.md")
        cli("run", f"plans/{id}.md", "--yes")


def test_words_that_fit_one_run_stand_for_it_and_others_do_nothing(cli):
    run(cli, LOGIN, LOGOUT)
    assert LOGIN in cli("status", "add-login").out
    assert LOGOUT in cli("show", "add-logout").err
    several = cli("undo", "add", code=2).err
    assert LOGIN in several and LOGOUT in several
    for cut_short in ("add-logi", "2027-01-04", "login-page"):
        assert "there is no" in cli("undo", cut_short, code=2).err
    assert len(cli.effects()) == 2
    assert f"Taking the run {LOGIN}" in cli("undo", "add-login").err
    assert cli.effects()[2:] == [f"withdrew {LOGIN}"]
    assert f"would erase 1 run for good: {LOGOUT}" in cli("forget", "add-logout", code=2).err


def test_an_exact_id_comes_first_even_once_its_run_is_forgotten(cli):
    run(cli, LOGIN, "job-1-b")
    cli.plan(OFFER.format("me"))
    cli("run", "p.md", "--yes", "--id", "add")
    assert cli("status", "add", "--json").json["run"] == "add"
    cli("forget", "add", "--yes")
    assert LOGIN not in cli("undo", "add", code=2).err.partition("\n")[0]
    cli("undo", "job-1", code=2)
    assert not any(line.startswith("withdrew") for line in cli.effects())


def test_a_run_is_not_approved_in_place_of_a_new_plan(cli):
    run(cli, LOGIN)
    cli.script_planner("# Add login\n\n## Steps\n\n" + OFFER.format("you"))
    cli("plan", "add login")
    refusal = cli("approve", "add-login", code=2).err
    assert LOGIN in refusal and "-add-login.md" in refusal
