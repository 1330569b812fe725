"""The system's Chromium, on one Prefect UI."""

from contextlib import contextmanager


@contextmanager
def browsing(chromium, ui, **context):
    """A page whose `strays` lists each request for another address. None is let through.

    The server's content policy is off, so it is the pages themselves that are tested.
    """
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=chromium, args=[rules])
        page = browser.new_page(bypass_csp=True, **{"viewport": {"width": 1280, "height": 1600}, **context})
        page.set_default_timeout(90_000)
        page.strays = []

        def refuse(route):
            page.strays.append(route.request.url)
            route.abort()

        page.route(lambda url: not url.startswith(f"{ui}/"), refuse)
        try:
            yield page
        finally:
            browser.close()
