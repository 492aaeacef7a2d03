"""How the course reaches a model: recordings first, the local model on a miss, or any other model by choice."""

from course_lib.model.api import Reply, chat, client, embed
from course_lib.model.errors import ModelError, PromptTooLong
from course_lib.model.meter import Call, metered, record_usage
from course_lib.model.settings import EMBEDDING_MODEL, MODEL

__all__ = [
    "EMBEDDING_MODEL",
    "MODEL",
    "Call",
    "ModelError",
    "PromptTooLong",
    "Reply",
    "chat",
    "client",
    "embed",
    "metered",
    "record_usage",
]
