"""Where code work happens: git lanes, the run's branch and the sandbox.

A *lane* is a working folder in which one attempt at a time runs, apart from the user's own folder, which is
called the *checkout*. A *confined* program is one that runs in the sandbox. Start at `workspace.py`.

The setting `lanes` is something else: how many attempts may run at once, whether or not they need a folder.
"""
