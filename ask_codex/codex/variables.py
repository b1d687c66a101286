"""The environment variables that Codex needs, which some clients hide from a server unless its entry names them."""

CREDENTIALS = (
    *("OPENAI_API_KEY", "CODEX_API_KEY", "CODEX_ACCESS_TOKEN"),
    *("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_BEARER_TOKEN_BEDROCK"),
    *("AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_AUTHORIZATION_TOKEN"),
    *("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_FULL_URI"),
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
)
CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "CODEX_CA_CERTIFICATE")
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
SETTINGS = (
    *("CODEX_HOME", "CODEX_BIN", "CODEX_EXTRA_ARGS", "XDG_CONFIG_HOME", "XDG_STATE_HOME"),
    *("OPENAI_BASE_URL", "OPENAI_ORGANIZATION", "OPENAI_PROJECT"),
    *("AWS_PROFILE", "AWS_REGION", "AWS_DEFAULT_REGION", "AWS_CONFIG_FILE", "AWS_ROLE_ARN", "AWS_CA_BUNDLE"),
    *("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
    *_PROXIES,
    *map(str.lower, _PROXIES),
)


def is_placeholder(name: str, value: str) -> bool:
    """A client that is told to pass on an unset variable passes it empty, or as its name."""
    return value == f"${name}" or (not value and (name.endswith("_API_KEY") or name in (*CREDENTIALS, *CERTIFICATES)))
