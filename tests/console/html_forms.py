"""What a browser would post for a form, so that a test says only what a person changes."""

from html.parser import HTMLParser


class _Fields(HTMLParser):
    def __init__(self, form_id):
        super().__init__()
        self.form_id, self.is_inside, self.select, self.values = form_id, False, None, {}

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "form":
            self.is_inside = given.get("id") == self.form_id
        elif self.is_inside and tag == "select":
            self.select = given["name"]
        elif self.is_inside and tag == "option" and ("selected" in given or self.select not in self.values):
            self.values[self.select] = given["value"]
        elif self.is_inside and tag == "input" and given.get("type") != "checkbox":
            self.values[given["name"]] = given.get("value", "")
        elif self.is_inside and tag == "input" and "checked" in given:
            self.values[given["name"]] = "on"


def fields_of(page, form_id):
    parser = _Fields(form_id)
    parser.feed(page.html)
    return parser.values
