import pytest

from prefect_triage.catalog.errors import UsageError
from prefect_triage.core.sources.connectors.prefect_rest.profile import current_connection

FILES = {
    "profiles.toml": 'active = "a"\n[profiles.a]\nPREFECT_API_URL = "http://a/api"\nPREFECT_API_KEY = "key"\n'
    '[profiles.b]\nPREFECT_API_URL = "https://api.prefect.cloud/api/accounts/1/workspaces/2"\n',
    "pyproject.toml": '[tool.prefect]\napi.url = "http://pyproject/api"\napi.tls_insecure_skip_verify = true\n',
    "prefect.toml": '[api]\nurl = "http://toml/api"\n[client.custom_headers]\nX-Team = "data"\n',
    ".env": 'PREFECT_API_URL=http://dotenv/api\nPREFECT_CLIENT_CUSTOM_HEADERS=\'{"X-Team": "ml"}\'\n',
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path))


@pytest.mark.parametrize("files", range(len(FILES) + 1))
@pytest.mark.parametrize("env", [{}, {"PREFECT_PROFILE": "b"}, {"PREFECT_API_URL": "http://env/api"}])
def test_it_reads_the_settings_as_prefect_does(files, env, tmp_path, monkeypatch):
    from prefect.settings import Settings

    for name in list(FILES)[:files]:
        (tmp_path / name).write_text(FILES[name])
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    ours, theirs = current_connection(), Settings()
    assert (ours.api_url, ours.api_key) == (theirs.api.url, theirs.api.key and theirs.api.key.get_secret_value())
    assert ours.api_tls_insecure_skip_verify == theirs.api.tls_insecure_skip_verify
    assert ours.client_custom_headers == theirs.client.custom_headers
    assert not ours.api_url or ours.ui == theirs.ui_url


def test_a_link_holds_no_password(monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", "https://ann:hunter2@prefect.example.com/api/")
    assert current_connection().ui == "https://prefect.example.com"


def test_a_broken_file_is_named(tmp_path):
    (tmp_path / "prefect.toml").write_text("[api")
    with pytest.raises(UsageError, match=r"prefect\.toml"):
        current_connection()
