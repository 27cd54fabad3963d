"""The tools that plans call: Python functions and MCP servers. `toolbox.py` is the way in.

To prepare a call is to apply the tool's validators and defaults, once. That gives plain values for the
journal, and a form, which says how to make Python objects of them again (`forms.py`). A call has strayed
when it goes on after it was cancelled, as a thread does. A `strayed` callback gets the future of its end.
"""
