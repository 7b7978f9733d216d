"""The pages for the person on call. They are rendered on the server, and have no script.

A view takes a `visit.Visit`, and calls the same use cases as the API, so that roles hold alike. `site` has the paths.
"""
