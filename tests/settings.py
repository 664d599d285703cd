"""Settings for tests: nothing from the developer's environment, and nothing that reaches outside."""

import base64
import os
import tempfile

for name in [name for name in os.environ if name.startswith(("RULITH_", "ABADA_")) or name == "DATABASE_URL"]:
    del os.environ[name]
os.environ.update(
    PYTHON_DOTENV_DISABLED="1",
    RULITH_DATA_DIR=os.path.join(tempfile.gettempdir(), f"rulith-unused-{os.getpid()}"),  # noqa: PTH118
    RULITH_SECRET_KEY=os.urandom(16).hex(),
    RULITH_ENCRYPTION_KEY=base64.b64encode(os.urandom(32)).decode(),
    RULITH_MODEL_DISCOVERY_ENABLED="false",
    RULITH_PRICE_CATALOG_ENABLED="false",
)

from rulith.settings import *  # noqa: E402, F403

WHITENOISE_AUTOREFRESH = True  # Or each test client would list every static file first.
