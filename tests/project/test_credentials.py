import os

import pytest

from isomod.project.credentials import variables_without_credentials

NAMES = """
    GITHUB_TOKEN ACTIONS_RUNTIME_TOKEN AWS_SECRET_ACCESS_KEY WANDB_API_KEY PGPASSWORD MYSQL_PWD
    npm_config__authToken GOOGLE_APPLICATION_CREDENTIALS SSH_AUTH_SOCK GIT_ASKPASS GPG_PASSPHRASE
    SLACK_WEBHOOK_URL SENTRY_DSN AZURE_STORAGE_CONNECTION_STRING CI_JOB_JWT DB_PASS
    GIT_CONFIG_COUNT GIT_CONFIG_KEY_0 GIT_CONFIG_VALUE_0
""".split()
WITHHELD = dict.fromkeys(NAMES, "made-up") | {
    "DATABASE_URL": "postgres://user:made-up@example.com/runs",
    "PIP_INDEX_URL": "https://made-up@example.com/simple",
    "OTEL_EXPORTER_OTLP_HEADERS": "Authorization=made-up",
    "DEPLOY": "-----BEGIN OPENSSH PRIVATE KEY-----",
    "HUB": "hf_" + "x" * 34,
}
KEPT = {
    "PWD": "/project",
    "OLDPWD": "/",
    "PYTHONPATH": "/home/me@lab/hf_datasets_for_the_long_run",
    "TOKENIZERS_PARALLELISM": "false",
    "GIT_AUTHOR_NAME": "Test",
    "KEYBOARD": "us",
    "XLA_FLAGS": "--xla_dump_hlo_pass_re=.*",
    "REMOTE": "ssh://git@example.com/lab/model",
    "DATA_URL": "https://example.com:8080/data@2",
}


@pytest.mark.parametrize("passed", [(), ("PGPASSWORD", "DATABASE_URL")])
def test_credentials_are_withheld_unless_they_are_passed(passed, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(os, "environ", WITHHELD | KEPT)
        variables = variables_without_credentials(passed)
    assert variables == KEPT | {name: WITHHELD[name] for name in passed}
