"""Keeps cookies, follows redirects and fills in forms, as a browser without JavaScript would."""

import html
import os
import re
from contextlib import contextmanager
from pathlib import Path

import httpx2

from demur.server.tokens import Role, Tokens


class Visitor(httpx2.Client):
    def __init__(self, address, **options):
        super().__init__(base_url=address, follow_redirects=True, trust_env=False, timeout=60, **options)

    @contextmanager
    def signed_in(self, name, role=Role.REVIEW):
        with self:
            assert self.sign_in(new_token(name, role)).status_code == 200
            yield self

    def sign_in(self, secret, **more):
        return self.submit(self.get("/review/sign-in"), token=secret, **more)

    def submit(self, page, form=None, **given):
        """By default, the page's last form. A field given as None is left out."""
        action = form or html.unescape(re.findall(r'method="post" action="([^"]+)"', page.text)[-1])
        fields = fields_of(page.text) | given
        return self.post(action, data={name: value for name, value in fields.items() if value is not None})


def new_token(name, role=Role.REVIEW):
    return Tokens(Path(os.environ["DEMUR_HOME"])).create(name, role)


def fields_of(page):
    sent = [tag for tag in re.findall(r"<input [^>]*>", page) if 'type="hidden"' in tag or " checked" in tag]
    return {
        name: html.unescape(value)
        for tag in sent
        for name, value in re.findall(r'name="(\w+)" value="([^"]*)"', tag)
    }


def text_of(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", page.text.replace("</dt>", " "))).split())


def path_of(assessment):
    return f"/review/cases/{assessment['assessment_id']}"
