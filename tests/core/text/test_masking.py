import gzip
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prefect_triage.core.text.masking import MASK, is_secret_name, mask, mask_all

NOISE = "Zq7xW2mK9pL4vB8nR3tY6cD1fG5hJ0sA"
JWT = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhbGljZSJ9." + NOISE
SECRETS = [
    ("GET /cart Authorization: Bearer {} 401", NOISE),
    ("Authorization: Basic {} refused", "YWxpY2U6czNjcmV0"),
    ("authorization=Token {} sent", NOISE),
    ("session {} expired", JWT),
    ("[headers: [Bearer {}], host: api]", JWT),
    ("login password={} user=bob", "hunter2"),
    ("login password={} user=bob", "p@ss&w0rd!"),
    ("password: {} was refused", "correcthorse"),
    ("the password is {} for now", "hunter2"),
    ('{{"password":"{}","user":"bob"}}', 'two words \\" and a quote'),
    ('{{"body":"{{\\"api_key\\": \\"{}\\"}}"}}', NOISE),
    ("{{'client_secret': '{}', 'id': 7}}", NOISE),
    ('{{"name": "DB_PASSWORD", "value": "{}"}}', "hunter2"),
    ("LoginDto(username=bob, password={}, code=7)", "111111"),
    ("GET /a?access_token={}&page=2", NOISE),
    ("GET /maps?key={}&zoom=2", NOISE),
    ("GET /o?X-Amz-Signature={}&x=1", NOISE),
    ("X-Api-Key: {} from 10.0.0.1", NOISE),
    ("AWS_SECRET_ACCESS_KEY={} set", NOISE + "/+a"),
    ("MAILER_KEY={} set", NOISE),
    ("Server=db;Pwd={};Database=shop", "hunter2"),
    ("cannot reach postgresql://app:{}@db:5432/shop", "s3cr@t"),
    ("cannot reach redis://:{}@cache:6379", "a/b+c"),
    ("cannot reach smtp://bob@example.com:{}@mail:587", "hunter2"),
    ("clone https://{}@github.com/a/b", NOISE),
    ("Cookie: {}\nHost: shop", "sid=abc123; theme=dark"),
    ("run --db-password {} --verbose", "hunter2"),
    ("curl -u bob:{} https://shop", "hunter2"),
    ("mysql -h db -u root -p{} shop", "hunter2"),
    ("ALTER USER bob PASSWORD '{}' done", "hunter2"),
    ("<Password>{}</Password>", "hunter2"),
    ("-----BEGIN RSA PRIVATE KEY-----{}-----END RSA PRIVATE KEY----- loaded", f"\n{NOISE}\n{NOISE}\n"),
    ("post to https://hooks.slack.com/services/{} failed", f"T01/B02/{NOISE}"),
    ("line one\\n{} is in use", "AKIA" + "ABCDEFGH23456789"),
    ("Authorization: Splunk {} sent", "0a1b2c3d-0a1b-0a1b-0a1b-0a1b2c3d4e5f"),
    ("using token {} for billing", NOISE),
    ("Invalid API key provided: {}", NOISE),
    ("invalid token '{}' from bob", NOISE),
    ("Password for bob: {}", NOISE),
    ("stripe_key={} set", NOISE),
    ("headers [('x-api-key', '{}')]", NOISE),
    ('{{"api_keys":["{0}","{0}"],"user":"bob"}}', "hunter2"),
    ('{{"password":{{"old":"{0}","new":"{0}"}},"user":"bob"}}', "hunter2"),
    ('{{"credentials": {{"user": "bob", "key": "{}"}}}}', "hunter2"),
    ('{{"key":"db.password","value":{{"stringValue":"{}"}}}}', "hunter2"),
    ("password1={0}&password_confirmation={0}&user%5Bpassword%5D={0}", "hunter2"),
    ("DB_PASSWORD_PROD={} set", "hunter2"),
    ('Config(token: Some("{}"))', "hunter2"),
    ("failed to log in with password: {} for bob", "letmein"),
    ("cannot reach root:{}@tcp(db:3306)/shop", "hunter2"),
    ("jdbc:oracle:thin:scott/{}@db:1521/shop", "hunter2"),
    ("redis-cli -h cache -a {} ping", "hunter2"),
    ("CREATE USER bob IDENTIFIED BY '{}'", "hunter2"),
    ("POST https://api.telegram.org/bot123456:{}/sendMessage", NOISE),
    *(
        ("used {} today", prefix + NOISE)
        for prefix in ("ghp_", "sk-ant-", "sk_live_", "xoxb-", "glpat-", "pnu_", "AIza", "hvs.", "ya29.", "glsa_")
    ),
]
HARMLESS = [
    "invalid token: expired",
    "service=auth: 512 failures",
    "auth: connection refused",
    "auth: user bob signed in",
    "password reset mail sent to bob@example.com",
    "missing bearer token in request",
    "max_tokens=2048 tokens=17 token_count=3",
    'cache key=user:42 hit {"token":null,"primary_key":"id"}',
    "GET https://shop:8443/users/bob@example.com 200",
    "task-runner-7d9f8b6c5d-x2x4z on disk-0123456789abcdef0123 is low",
    "trace 6f3cbf058c2765548a39ad724905d6a1 commit 3484a3fb816e0859fd6e1cea078d76385ff50625",
    "sudo: bob : PWD=/home/bob ; COMMAND=/bin/ls",
    "password= user=bob",
    "password is required; session_id=42 bypass=on author=bob",
    "KeyError: 'customer_id'",
    'password authentication failed for user "app"',
    "failed to read secret: permission denied",
    "could not load credentials: NoCredentialProviders: no valid providers",
    "Access denied for user 'root'@'db' (using password: YES)",
    "tests pass=12 fail=0",
    "pulled docker-pullable://nginx:1.25@sha256:0a1b2c3d",
    "GET http://shop:8080?email=bob@example.com",
    'secret "registry-credentials-7d9f8b6c5d" not found',
    "invalid token OAuth2AuthenticationException",
    f"cache_key={NOISE} Idempotency-Key: {NOISE} token_id={NOISE}",
    '{"tokens":{"input":512,"output":20},"secret":{"secretName":"tls"},"required":["password","email"]}',
]


@pytest.mark.parametrize(("line", "secret"), SECRETS)
def test_only_the_secret_goes(line, secret):
    assert mask(line.format(secret)) == line.format(MASK)


@pytest.mark.parametrize(("line", "secret"), SECRETS)
def test_a_line_inside_json_is_masked_too(line, secret):
    assert json.dumps(secret)[1:-1] not in mask(json.dumps({"message": line.format(secret)}))


@pytest.mark.parametrize("line", HARMLESS)
def test_ordinary_lines_stay(line):
    assert mask(line) == line


@given(st.lists(st.sampled_from([line.format(secret) for line, secret in SECRETS] + HARMLESS) | st.text()))
def test_a_batch_is_masked_as_its_lines_are_and_once_is_enough(lines):
    masked = mask_all(lines)
    assert masked == [mask(line) for line in lines]
    assert mask_all(masked) == masked


@pytest.mark.parametrize("padding", [30_000, 30_001])
def test_a_secret_is_found_among_many_lines(padding):
    for line, secret in SECRETS:
        assert mask_all(["." * padding, line.format(secret)])[1] == line.format(MASK)


@pytest.mark.timeout(60)
@pytest.mark.parametrize(
    "unit",
    ["token ", "://a:", "eyJ", "password='", "bearer ", "sk-", "--a-", "cookie:a", "a@", 'token":["', "a_key=a1"],
)
def test_a_long_line_of_near_misses_ends(unit):
    assert mask(f"start {unit * 50_000} end").startswith("start ")


def test_a_colour_does_not_shield_a_secret():
    line = "\x1b[36mpassword\x1b[0m=\x1b[35mhunter2\x1b[0m sent"
    assert (mask(line), mask(json.dumps(line))) == ("password=[masked] sent", '"password=[masked] sent"')


def test_secret_fields_are_known_by_name():
    assert all(map(is_secret_name, ["password", "request.headers.Authorization", "apiKey", "refresh_token"]))
    assert not any(map(is_secret_name, ["service", "max_tokens", "key", "session_id", "auth", "bypass"]))


def test_no_jwt_of_real_logs_is_left(cases):
    with gzip.open(cases / "trainticket" / "logs.ndjson.gz", "rt") as file:
        lines = [json.loads(line)["message"] for line in file if "eyJ" in line]
    assert lines
    assert not any(re.search(r"eyJ\w{8}", line) for line in mask_all(lines))
