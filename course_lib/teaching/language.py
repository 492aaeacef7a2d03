"""`_`, which translates a message. It is defined beside the panels, which need it too."""

from course_lib.adapters.translations import _

__all__ = ["_"]
