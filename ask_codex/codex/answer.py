"""Which of a turn's messages is its answer. Commentary can come last, and there can be several final answers."""

from dataclasses import dataclass, field

_MAX_FINALS = 100
_MAX_CHARS = 16 << 20


@dataclass
class Answer:
    finals: list[str] = field(default_factory=list)
    last_unmarked: str = ""
    last_comment: str = ""

    def add(self, text: str, phase: object) -> None:
        if not text.strip():
            return
        if phase == "commentary":
            self.last_comment = text
        elif phase != "final_answer":
            self.last_unmarked = text
        elif text not in self.finals:
            self.finals.append(text)
            while len(self.finals) > _MAX_FINALS or sum(map(len, self.finals)) > max(_MAX_CHARS, len(text)):
                del self.finals[0]

    @property
    def has_phases(self) -> bool:
        return bool(self.finals or self.last_comment)

    @property
    def text(self) -> str:
        return "\n\n".join(self.finals) or self.last_unmarked or self.last_comment

    @property
    def last(self) -> str:
        return self.finals[-1] if self.finals else self.text
