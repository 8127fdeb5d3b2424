"""The expected answers, and how a run's results are judged by them and folded into them.

Each probe has a list of entries, each with an `answer` and its `basis`:

- "cuda.h": all of the answer is stated there, at the place that `where` names.
- "observed": a real driver gave it, which `machine` describes.
- "assumed": neither.

An entry with `cuda_major` holds only for drivers of that major version.
"""

import json
from pathlib import Path
from typing import Any, TypeAlias

Entry: TypeAlias = dict[str, Any]

EXPECTED_HEADER: dict[str, Any] = {"format": "kernlaunch-driver-answers", "version": 1}
RESULTS_HEADER: dict[str, Any] = {"format": "kernlaunch-driver-probes", "version": 1}


def _find(value: Any, format_name: object) -> Any:
    """The GPU kit's results file holds the probes' results among others."""
    if isinstance(value, dict):
        if value.get("format") == format_name:
            return value
        value = list(value.values())
    if isinstance(value, list):
        return next(filter(None, (_find(item, format_name) for item in value)), None)
    return None


def _load(path: Path, header: dict[str, Any]) -> Any:
    try:
        found = _find(json.loads(path.read_bytes()), header["format"])
    except ValueError as error:
        raise ValueError(f"{path} is not JSON: {error}") from None
    if not found:
        raise ValueError(f"{path} holds no {header['format']}")
    if found.get("version") != header["version"]:
        raise ValueError(f"{path} is version {found.get('version')}, not {header['version']}")
    return found


def read(path: Path) -> dict[str, list[Entry]]:
    return dict(_load(path, EXPECTED_HEADER)["probes"])


def check_output(path: Path) -> None:
    if (
        path.exists()
        and path.stat().st_size
        and RESULTS_HEADER["format"].encode() not in path.read_bytes()[:100]
    ):
        raise ValueError(f"{path} is not the probes' results, so it was left alone")


def write(path: Path, contents: dict[str, Any]) -> None:
    """One line for each probe, so that a change is easy to review."""
    head = json.dumps({key: value for key, value in contents.items() if key != "probes"})
    rows = ",\n".join(f' "{name}": {json.dumps(row)}' for name, row in contents["probes"].items())
    aside = path.with_name(f".{path.name}.new")
    aside.write_text(f'{head[:-1]}, "probes": {{\n{rows}\n}}}}\n')
    aside.replace(path)


def _entry_for(entries: list[Entry], machine: dict[str, Any]) -> Entry | None:
    """An observation outranks the rest, and more so the more alike its machine is."""

    def rank(entry: Entry) -> tuple[bool, ...]:
        seen_on = entry.get("machine", {})
        return bool(seen_on), *(seen_on.get(k) == machine[k] for k in ("cuda", "arch", "driver"))

    major = machine["cuda"] // 1000
    fitting = [entry for entry in entries if entry.get("cuda_major", major) == major]
    return max(reversed(fitting), key=rank, default=None)


def judge(result: dict[str, Any], entries: list[Entry], machine: dict[str, Any]) -> dict[str, Any]:
    if "answer" not in result:
        return {"outcome": "skipped" if "skipped" in result else "failed", **result}
    entry = _entry_for(entries, machine) or {"answer": None, "basis": "nothing is expected yet"}
    outcome = "agrees" if result["answer"] == entry["answer"] else "differs"
    return {"outcome": outcome, **result, "expected": entry["answer"], "basis": entry["basis"]}


def fold(results_path: Path, expected_path: Path) -> str:
    """Add each answer as observed, in place of the same machine's earlier one. Return a report."""
    results, known = _load(results_path, RESULTS_HEADER), read(expected_path)
    machine = results["machine"]
    if not machine or machine["dry_run"]:
        raise ValueError(f"{results_path} is not from a real driver, so nothing was observed")
    answered = {name: row["answer"] for name, row in results["probes"].items() if "answer" in row}
    lines = []
    for name, answer in answered.items():
        entries = known.get(name, [])
        before = _entry_for(entries, machine)
        if before and before["answer"] != answer:
            lines.append(f"{name}: {answer}, and not {before['answer']} ({before['basis']})")
        observed = {
            "answer": answer,
            "basis": "observed",
            "cuda_major": machine["cuda"] // 1000,
            "machine": machine,
        }
        known[name] = [*(entry for entry in entries if entry.get("machine") != machine), observed]
    write(expected_path, {**EXPECTED_HEADER, "probes": known})
    summary = f"Folded in {len(answered)} answers of {machine['driver']} on {machine['device']}."
    return "\n".join([*lines, f"{summary} {len(lines)} were not as expected."])
