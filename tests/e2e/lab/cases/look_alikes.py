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
    lab.settle(lab.run_directly(deployed)[0])
    lab.expect_quiet(deployed)


def case_a_flow_retry_that_passed(lab):
    deployed = lab.deploy("""
        from prefect.runtime import flow_run

        @task
        def fetch():
            if flow_run.run_count == 1:
                raise ConnectionResetError(104, "Connection reset by peer")

        @flow(name="{FLOW}", retries=1)
        def main():
            fetch()
    """)
    (run,) = lab.run_directly(deployed)
    lab.settle(run)
    lab.expect_quiet(deployed)


def case_a_task_that_always_fails_and_is_tolerated(lab):
    deployed = lab.deploy("""
        @task
        def optional_export():
            raise FileNotFoundError("no export is configured")

        @flow(name="{FLOW}")
        def main():
            optional_export(return_state=True)
    """)
    lab.settle(lab.run_directly(deployed, *[{}] * 4)[-1])
    lab.expect_quiet(deployed)


def case_completed_and_then_crashed(lab):
    deployed = lab.deploy('@flow(name="{FLOW}")\ndef main():\n    pass')
    (run,) = lab.run_directly(deployed)
    lab.set_state(run, "CRASHED", message="Execution was aborted by a termination signal.")
    assert lab.why(deployed) == []
    lab.expect(run, severity="info", headline="completed", retry="no")


def case_a_failure_that_a_later_run_fixed(lab):
    source = '@flow(name="{FLOW}")\ndef main():\n    1 / DIVISOR'
    (failed,) = lab.run_directly(lab.deploy(source.replace("DIVISOR", "0")))
    lab.run_directly(deployed := lab.deploy(source.replace("DIVISOR", "1")))
    assert lab.why(deployed) == []
    lab.expect(failed, severity="info", quote="ZeroDivisionError", summary="has completed since")
