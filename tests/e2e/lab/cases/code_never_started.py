"""The flow's code never started."""

EMPTY = """
    @flow(name="{FLOW}")
    def main():
        pass
"""


def case_a_module_is_missing(lab):
    deployed = lab.deploy("\n    import ledger_client" + EMPTY)
    lab.run(deployed)
    lab.expect(deployed, quote="No module named 'ledger_client'", next_step="ledger_client", retry="no")


def case_the_entrypoint_is_wrong(lab):
    deployed = lab.deploy(EMPTY, entrypoint="jobs/pipes.py:main")
    lab.run(deployed)
    lab.expect(deployed, next_step=["entrypoint", "jobs/pipes.py:main"], retry="no")


def case_a_pull_step_fails(lab):
    repository = f"file://{lab.folder}/moved.git"
    steps = [{"prefect.deployments.steps.git_clone": {"repository": repository, "branch": "release"}}]
    deployed = lab.deploy(EMPTY, pull_steps=steps)
    lab.run(deployed)
    lab.expect(deployed, headline="git_clone", next_step=["moved.git", "release"], retry="no")


def case_submission_fails(lab):
    deployments = [
        lab.deploy(EMPTY, f"{lab.case}-{n}", job_variables={"command": "/opt/missing/launcher"}) for n in (1, 2)
    ]
    for deployed in deployments:
        lab.run(deployed)
    lab.expect(deployments[0], kind="infrastructure", next_step=["work pool lab", "command"])
    (finding,) = [finding for finding in lab.why() if lab.case in str(finding.diagnosis.affected)]
    assert (finding.label, finding.key, len(finding.diagnosis.affected)) == ("work_pool", "lab", 2)


def case_the_client_is_newer_than_the_server(lab):
    deployed = lab.deploy("""
        from prefect import get_client

        @flow(name="{FLOW}")
        def main():
            with get_client(sync_client=True) as client:
                client.request("POST", "/flow_runs/filter", json={"flow_runs": {"added_in_a_later_release": True}})
    """)
    lab.run_directly(deployed)
    lab.expect(deployed, quote="422", next_step="version", retry="no")
