"""Django's settings. Users set RULITH_X variables instead; docs/running.md lists them."""

import hashlib
import json
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psycopg
from psycopg.conninfo import conninfo_to_dict

from engine.db.time_limits import LimitedConnection
from engine.protocol import config
from rulith import folder, logs

folder.load_environment()
_keys = folder.read(folder.KEYS)

# In a wheel, templates and static files sit inside this package; in a checkout, beside it.
_package = Path(__file__).parent
_assets = _package if (_package / "templates").is_dir() else _package.parent

SECRET_KEY = config.settings.secret_key or _keys.get("secret_key", "")
ENCRYPTION_KEY = config.settings.encryption_key or _keys.get("encryption_key", "")
_old_keys = config.settings.old_encryption_keys
OLD_ENCRYPTION_KEYS = list(_keys.get("old_encryption_keys", []) if _old_keys is None else _old_keys)

PUBLIC_URL = config.settings.public_url.rstrip("/")
_public = urlsplit(PUBLIC_URL)
if PUBLIC_URL and (_public.scheme not in ("http", "https") or not _public.hostname or _public.path):
    raise config.BadSetting("RULITH_PUBLIC_URL must look like https://rulith.example.com, with no path.")
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *filter(None, [_public.hostname]), *config.settings.allowed_hosts]
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL] if PUBLIC_URL else []
if _public.scheme == "https":  # Behind a proxy that ends TLS.
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_SSL_HOST = _public.netloc
    SECURE_REDIRECT_EXEMPT = ["^api/"]  # Probes and workers may come from inside the network.
    SECURE_HSTS_SECONDS, SECURE_HSTS_INCLUDE_SUBDOMAINS, SECURE_HSTS_PRELOAD = 31_536_000, True, True

ROOT_URLCONF = "rulith.urls"
USE_I18N = False
TIME_ZONE = "UTC"
LOGGING = logs.configuration()

INSTALLED_APPS = [
    "rulith.apps.Wiring",
    "django.contrib.admin.apps.SimpleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_ace",
    "django_htmx",
    "ninja",
    "engine.access",
    "engine.runs",
    "engine.providers",
    "engine.gate",
    "engine.processes",
    "engine.cases",
    "engine.sessions",
    "console",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "rulith.middleware.refuse_unreadable",
    "rulith.middleware.keep_file_names",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
]


def _database() -> dict[str, Any]:
    url = folder.own_database_url() or folder.read(folder.SERVER).get("database", "")
    try:
        parts: dict[str, Any] = conninfo_to_dict(url)
    except psycopg.ProgrammingError:
        raise config.BadSetting("DATABASE_URL must look like postgresql://user:password@host:5432/name.") from None
    pool = {
        "min_size": 1,
        "max_size": config.settings.database_connections,
        "timeout": 15,
        "connection_class": LimitedConnection,
    }
    return {
        "ENGINE": "engine.db.backend",
        "NAME": parts.pop("dbname", "rulith"),
        **{name.upper(): parts.pop(name, "") for name in ("user", "password", "host", "port")},
        "OPTIONS": {"connect_timeout": 10, **parts, "pool": pool},
    }


DATABASES = {"default": _database()}
DATA_FOLDER, DATABASE_IS_EMBEDDED = folder.path(), not folder.own_database_url()

AUTH_USER_MODEL = "access.Principal"
AUTHENTICATION_BACKENDS = ["console.backends.SingleSignOn", "console.backends.Local"]
LOGIN_URL = "sign-in"
CSRF_FAILURE_VIEW = "console.views.errors.stale_form"
# Cookies ignore ports, so two installations on one machine need different names.
_installation = hashlib.sha256(SECRET_KEY.encode()).hexdigest()[:8]
SESSION_COOKIE_NAME = f"rulith_session_{_installation}"
CSRF_COOKIE_NAME = f"rulith_csrf_{_installation}"
MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"

DATA_UPLOAD_MAX_MEMORY_SIZE = 11 << 20  # A document of 10 MiB, and its wrapping.
FILE_UPLOAD_MAX_MEMORY_SIZE = 50 << 20  # All the files of a Task's form, which a browser sends at once.
FILE_UPLOAD_HANDLERS = ["django.core.files.uploadhandler.MemoryFileUploadHandler"]


def _file_store() -> dict[str, Any]:
    backend = config.settings.files_storage
    if not backend:
        options = {"location": folder.path() / "files", "file_permissions_mode": 0o600}
        return {"BACKEND": "django.core.files.storage.FileSystemStorage", "OPTIONS": options}
    try:
        return {"BACKEND": backend, "OPTIONS": dict(json.loads(config.settings.files_options))}
    except (ValueError, TypeError):
        raise config.BadSetting('RULITH_FILES_OPTIONS must be a JSON object, such as {"bucket_name": "x"}.') from None


STORAGES = {
    "default": _file_store(),
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_assets / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]

STATIC_URL = "/static/"
STATICFILES_DIRS = [_assets / "static"]
WHITENOISE_USE_FINDERS = True  # No collectstatic step.
