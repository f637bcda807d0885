"""A real OpenID provider: npm's `oidc-provider`, found through NODE_PATH. Mark tests that use it `extra`.

It is at `localhost`, which to a browser is another site than `127.0.0.1`, and has a private CA.
"""

import json
import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.processes import free_ports, listening

CLIENT_SECRET = "test-only secret: +/%~"
USERS = {
    name: {"email": f"{name}@example.com", "email_verified": True, "groups": ["staff", *groups]}
    for name, groups in {
        "analyst": ["soc"],
        "colleague": ["soc"],
        "lead": ["soc-leads"],
        "outsider": [],
    }.items()
}


@contextmanager
def running_provider(address, certificates, folder):
    """Yields the variables by which a gate at `address` signs people in through it."""
    pytest.importorskip("authlib", reason="needs the server extra")
    packages = filter(None, os.environ.get("NODE_PATH", "").split(os.pathsep))
    if not (shutil.which("node") and any(Path(each, "oidc-provider").is_dir() for each in packages)):
        pytest.skip("needs Node, and npm's oidc-provider in NODE_PATH")
    (port,) = free_ports(1)
    callback = f"{address}/review/sign-in/callback"
    options = {
        "issuer": f"https://localhost:{port}",
        "client": {"client_id": "demur", "client_secret": CLIENT_SECRET, "redirect_uris": [callback]},
        "users": USERS,
        "certificate": str(certificates.certificate),
        "key": str(certificates.key),
    }
    command = ["node", Path(__file__).with_name("openid_provider.mjs"), json.dumps(options)]
    with listening(command, port, folder / "provider.log"):
        yield {
            "DEMUR_PUBLIC_URL": address,
            "DEMUR_OIDC_ISSUER": options["issuer"],
            "DEMUR_OIDC_CLIENT_ID": "demur",
            "DEMUR_OIDC_CLIENT_SECRET": CLIENT_SECRET,
            "DEMUR_OIDC_CA": str(certificates.ca),
            "DEMUR_OIDC_REVIEWERS": "soc",
            "DEMUR_OIDC_ADMINISTRATORS": "soc-leads",
        }


def sign_in(page, address, user):
    """Opens any address of the gate, signs in as one of USERS, and waits to be back.

    The page must be made with `ignore_https_errors=True`.
    """
    page.goto(address)
    page.get_by_role("link", name="Sign in with your organisation").click()
    page.get_by_label("User name").fill(user)
    page.keyboard.press("Enter")
    page.wait_for_url(lambda url: url.startswith("/".join(address.split("/")[:3])))
