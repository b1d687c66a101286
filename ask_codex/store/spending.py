"""The tokens that the recorded runs have used. Each run's own are counted, and never its session's total."""

import time
from collections import defaultdict
from contextlib import suppress

from ask_codex.model.base import Json
from ask_codex.model.errors import Problem
from ask_codex.model.result import Usage, total
from ask_codex.model.text import timestamp
from ask_codex.store.records import Run, Store
from ask_codex.store.run_ids import created_at, is_run_id
from ask_codex.system.disk import names_in

_NONE = Usage(input_tokens=0, cached_input_tokens=0, output_tokens=0, reasoning_output_tokens=0)


def report(store: Store, since: float) -> Json:
    """By local day and model. The quota is the last that any run saw, however long ago."""
    groups: dict[tuple[str, str], list[Usage]] = defaultdict(list)
    quota: Json = {}
    seen_at = 0.0
    for run_id in sorted(filter(is_run_id, names_in(store.runs)), reverse=True):
        began = created_at(run_id)
        if began < since and quota:
            break
        with suppress(Problem):
            result = Run(store, run_id).load().result
            if result.quota and (ended := began + (result.duration_seconds or 0)) > seen_at:
                quota = {name: limit.wire() for name, limit in result.quota.items()}
                seen_at = ended
            if result.usage and began >= since:
                groups[time.strftime("%Y-%m-%d", time.localtime(began)), result.model or "unknown"].append(result.usage)
    rows = [{"day": day, "model": model} | _sum(groups[day, model]) for day, model in sorted(groups)]
    found = {"days": rows, "total": _sum([usage for group in groups.values() for usage in group])}
    return found | ({"quota": quota, "quotaSeenAt": timestamp(seen_at)} if quota else {})


def _sum(counts: list[Usage]) -> Json:
    usage = total(*counts) or _NONE
    return {"runs": len(counts), **usage.wire(), "tokens": usage.spent}
