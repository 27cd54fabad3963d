"""An environment's variables reach a worker, and its secrets do not travel."""

from support.runs import plan, step

from foreplan import Project

CONFIG = '[environments.production]\nvariables = { PGHOST = "prod", PGPASSWORD = "${PROD_PASSWORD}" }'


def test_a_worker_gets_the_variables_and_must_hold_the_secrets_itself(make_site, monkeypatch):
    site = make_site(settings=CONFIG)
    monkeypatch.setenv("PROD_PASSWORD", "correct-horse")
    site.env["PGHOST"] = "the-workers-own"
    site.start("lacking", "worker", "--queue", f"{site.queue}-lacking")
    site.env["PROD_PASSWORD"] = "correct-horse"
    site.start("holding", "worker")
    note = site.mark('"$PGHOST $PGPASSWORD"')
    job = plan(step("here", run=note), step("there", run=note, queue=f"{site.queue}-lacking"))
    with Project(site.root) as project:
        project.approve(job, env="production")
        result = project.run(job, env="production")
    assert site.effects == ["prod correct-horse"]
    assert result.steps["there"].state == "failed" and "PROD_PASSWORD" in result.steps["there"].reason
