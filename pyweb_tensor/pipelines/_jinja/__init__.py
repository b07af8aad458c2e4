"""The part of Jinja that chat templates use, for browsers, where only NumPy is installed.

A template is compiled to closures. Its values are Python's own, so it gives what Jinja2 gives.
"""
