"""Runs that look like trouble and are not."""


def case_a_task_retry_that_passed(lab):
    deployed = lab.deploy("""
        from prefect.runtime import task_run

        @task(retries=2)
        def fetch():
            if task_run.run_count == 1:
                raise ConnectionResetError(104, "Connection reset by peer")

        @flow(name="{FLOW}")
        def main():
            fetch()
    """)
    lab.run_directly(deployed)
    assert lab.wait(lab.run(deployed))["state_type"] == "COMPLETED"
    lab.expect_quiet(deployed)
