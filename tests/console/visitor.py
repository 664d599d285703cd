"""A person at the Console, without a browser."""

import html
import re

from django.test import Client

from engine.access import tokens
from engine.access.permissions import ENGINE

ADMIN = ("owner", "rulith-admin", "rulith-evidence-reader", "finance")
REVIEWER = ("reviewer", "rulith-task-user", "finance")
OPERATOR = ("operator", "rulith-operator")


def link_for(name, *groups):
    return f"/sign-in/{tokens.create_sign_in(ENGINE, name, list(groups))}"


class Page:
    def __init__(self, response):
        self.status, self.headers, self.html = response.status_code, response.headers, response.content.decode()
        self.path = response.request["PATH_INFO"]
        inline = re.sub(r"</?(mark|span|code|b)\b[^>]*>", "", self.html)
        self.text = " ".join(html.unescape(re.sub(r"<[^>]*>", " ", inline)).split())

    def __contains__(self, words):
        return words in self.text

    def __repr__(self):
        return f"{self.status} {self.text}"


class Visitor:
    def __init__(self, *who):
        self.client = Client()
        if who:
            self.get(link_for(*who))

    def get(self, path, **options):
        return Page(self.client.get(path, follow=True, **options))

    def post(self, path, do, /, **fields):
        return Page(self.client.post(path, {"do": do, **fields}, follow=True))
