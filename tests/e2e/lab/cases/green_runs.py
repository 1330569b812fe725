"""Runs that end Completed although something is wrong."""

USUAL_RUNS = 5


def case_a_task_fails_in_a_completed_run(lab):
    deployed = lab.deploy("""
        @task
        def upload(fails):
            if fails:
                raise PermissionError(13, "Permission denied", "/exports/orders.csv")

        @flow(name="{FLOW}")
        def main(fails: bool):
            upload.submit(fails).wait()
    """)
    lab.run_directly(deployed, {"fails": False}, {"fails": True})
    lab.expect(deployed, headline=["Completed", "upload"], quote="/exports/orders.csv", next_step=".result()")


def case_a_child_deployment_fails_under_a_completed_parent(lab):
    child = lab.deploy('@flow(name="{FLOW}")\ndef main():\n    int("n/a")', f"{lab.case}-child")
    parent = lab.deploy("""
        from prefect.deployments import run_deployment

        @flow(name="{FLOW}")
        def main():
            run_deployment("{FLOW}-child/prod", poll_interval=1)
    """)
    lab.run_directly(parent)
    lab.expect(parent, quote="ValueError", summary="Completed", affected=[parent.name, child.name])
    assert len([finding for finding in lab.why() if lab.case in str(finding.diagnosis.affected)]) == 1


def case_a_lasting_slowdown(lab):
    deployed = lab.deploy("""
        import os, time

        @task
        def join_orders():
            time.sleep(15 if os.path.exists("slow") else 0)

        @flow(name="{FLOW}")
        def main():
            join_orders()
    """)
    lab.run_directly(deployed, *[{}] * USUAL_RUNS)
    (deployed.folder / "slow").touch()
    lab.run_directly(deployed, *[{}] * 3)
    lab.expect(deployed, headline="slow", next_step="join_orders")


def case_retries_grow(lab):
    deployed = lab.deploy("""
        from prefect.runtime import task_run

        @task(retries=4)
        def fetch(failures):
            if task_run.run_count <= failures:
                raise ConnectionResetError(104, "Connection reset by peer")

        @flow(name="{FLOW}")
        def main(failures: int):
            fetch(failures)
    """)
    lab.run_directly(deployed, *({"failures": failures} for failures in (*[0] * USUAL_RUNS, 2, 3, 4)))
    lab.expect(deployed, headline=["retries", "fetch"], quote="Connection reset by peer")


def case_a_logged_count_falls_to_nothing(lab):
    deployed = lab.deploy("""
        @flow(name="{FLOW}", log_prints=True)
        def main(rows: int):
            print(f"Loaded {rows:,} rows into orders")
            print(f"Rejected {rows % 7} rows")
    """)
    lab.run_directly(deployed, *({"rows": rows} for rows in (10_400, 9_871, 10_250, 11_003, 10_118, 0)))
    lab.expect(deployed, quote="Loaded 0 rows into orders", headline="10,250")


def case_a_published_count_falls_to_nothing(lab):
    deployed = lab.deploy("""
        from prefect.artifacts import create_table_artifact

        @flow(name="{FLOW}")
        def main(rows: int):
            create_table_artifact([{"table": "orders", "rows": rows}], key="load-report")
    """)
    lab.run_directly(deployed, *({"rows": rows} for rows in (510, 498, 505, 520, 501, 0)))
    lab.expect(deployed, headline=["load-report", "505"])
