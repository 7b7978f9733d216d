"""A person at the pages, with no real browser."""

import html
import re
from urllib.parse import quote

from fastapi.testclient import TestClient


def text_of(page):
    body = page.partition("<body>")[2]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


class Browser:
    """With a role, it logs in."""

    def __init__(self, served, role=None, name="", tenant=None):
        self.client = TestClient(served.app, follow_redirects=False)
        if role:
            self.secret = served.token(role, name, tenant)
            assert self.send("/login", "/login", token=self.secret).status_code == 303

    def read(self, path, status=200):
        reply = self.client.get(path)
        assert reply.status_code == status, text_of(reply.text)
        return text_of(reply.text)

    def get_below(self, path, name):
        return self.client.get(f"{path}/{quote(name)}")

    def fields_in(self, page, action):
        form = re.search(f'(?s)<form method="post" action="{action}".*?</form>', page)[0]
        return {name: html.unescape(value) for name, value in re.findall('"hidden" name="(.*?)" value="(.*?)"', form)}

    def fields(self, path, action):
        return self.fields_in(self.client.get(path).text, action)

    def send(self, path, action, **typed):
        """Fill in a form of a page, and send it."""
        return self.client.post(action, data=self.fields(path, action) | typed)
