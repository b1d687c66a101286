"""The models that Codex offers, and the aliases for them."""

from ask_codex.model.base import Frozen
from ask_codex.model.text import numbers


class Offer(Frozen):
    slug: str
    efforts: list[str] = []
    hidden: bool = False
    is_default: bool = False


class Catalog(Frozen):
    models: list[Offer] = []  # in Codex's order

    @property
    def listed(self) -> list[Offer]:
        return [offer for offer in self.models if not offer.hidden]

    def offer(self, slug: str | None) -> Offer | None:
        """The entry for a model; with None, for the one that Codex picks by itself."""
        if slug is None:
            return next((offer for offer in self.models if offer.is_default), None)
        return next((offer for offer in self.models if offer.slug.lower() == slug.lower()), None)

    def resolve(self, name: str, aliases: dict[str, str]) -> str | None:
        """The model to pass for an alias or id; None passes none."""
        name = next((target for alias, target in aliases.items() if alias.lower() == name.lower()), name)
        word = name.lower()
        if word == "default":
            return None
        slugs = [offer.slug for offer in self.listed]
        if word == "mini":
            matches = [slug for slug in slugs if _family(slug) in ("luna", "mini")]
        elif word in ("full", "gpt"):
            matches = slugs
        else:
            matches = sorted((slug for slug in slugs if _family(slug) == word), key=numbers, reverse=True)
        if matches:
            return matches[0]
        return exact.slug if (exact := self.offer(name)) else name


def _family(slug: str) -> str | None:
    word = slug.rpartition("-")[2]
    return word if word.isalpha() else None
