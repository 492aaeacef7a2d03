"""The errors of a request to a model."""


class ModelError(Exception):
    """A request to the model failed. The message says what to do about it."""

    def _render_traceback_(self) -> list[str]:
        """Jupyter shows these lines in place of a traceback through the SDK, which would only hide them."""
        return str(self).splitlines()


class PromptTooLong(ModelError):
    """The prompt and its reply would not fit the model's context."""
