"""The editor's requests, as designer.js makes them."""

import html
import re


def edit(visitor, source, node="", typed=None, path="/designer/new/", **more):
    """`typed` has the new value, or values, of each field of the form. The rest is a button, or goes with the draft."""
    fields = {f"field-{name}": values for name, values in (typed or {}).items()}
    posted = {"do": "edit", "source": source, "node": node, "changed": list(typed or {}), **fields, **more}
    return visitor.client.post(path, posted).json()


def problems(answer):
    return [mark["text"] for mark in answer["marks"]]


def text_in(page):
    return html.unescape(re.search(r'<textarea id="source"[^>]*>\n(.*?)</textarea>', page.html, re.DOTALL)[1])
