"""What all models have in common."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

Json = dict[str, Any]


class Model(BaseModel):
    # Deferred building keeps a command from paying for the models that it does not use.
    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True, defer_build=True, allow_inf_nan=False
    )

    def wire(self) -> Json:
        return self.model_dump(mode="json", exclude_defaults=True)


class Frozen(Model):
    model_config = ConfigDict(frozen=True)

    def but(self, **fields: Any) -> Self:
        return self.model_copy(update=fields)
