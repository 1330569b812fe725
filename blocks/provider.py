"""The block that says how to reach a model."""

from typing import Literal

from prefect.blocks.core import Block
from pydantic import Field, SecretStr


class ModelProvider(Block):
    """A model server for prefect-triage agents. In a catalog: `providers: [{name: main, block: NAME}]`."""

    _block_type_name = "Triage Model Provider"
    _block_type_slug = "triage-model-provider"

    kind: Literal["anthropic", "openai"] = Field(description="`openai` is any Chat Completions server.")
    base_url: str | None = Field(default=None, title="Base URL", description="Default: the vendor's own API.")
    api_key: SecretStr | None = Field(default=None, title="API key", description="Never read from the environment.")
    input_price: float | None = Field(default=None, ge=0, description="US dollars per million input tokens.")
    output_price: float | None = Field(default=None, ge=0, description="US dollars per million output tokens.")
    timeout: float = Field(default=300, gt=0, description="Seconds that one attempt at a model call may take.")
    proxy: SecretStr | None = Field(default=None, description="An HTTP proxy. HTTPS_PROXY is not read.")
