"""What enters a stream besides probes. Each adds to a checkpoint, and returns its answer as JSON."""

import logging
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import pyarrow as pa

from streamfuse.batch.ids import label_texts
from streamfuse.errors import SettingsError
from streamfuse.monitor import erasure as monitor_erasure
from streamfuse.monitor import fold
from streamfuse.monitor.labels import late_labels
from streamfuse.monitor.state import encode_state
from streamfuse.runtime.checkpoint import Checkpoint, CheckpointStore, Label
from streamfuse.runtime.configuration import Configuration, Layer, patch_between, refuse_misspelt
from streamfuse.runtime.erasure import Erasure
from streamfuse.runtime.erasure.settings import erased_configuration
from streamfuse.scoring.checks.spelling import check_late_labels

# A mate's id, False for a probe that is not enrolled, or None for no label.
Truth = str | int | bool | None
log = logging.getLogger("streamfuse")

LONGEST_REASON = 1000


def label(
    step: Checkpoint, store: CheckpointStore, labels: Mapping[Any, Truth], correcting: bool
) -> dict[str, Any]:
    given = _labels(labels)
    sequences = store.sequences(list(given))
    known = [probe_id for probe_id in given if probe_id in sequences]
    if known:
        results = store.labelled_results([sequences[probe_id] for probe_id in known])
        truths = pa.array([given[probe_id].truth for probe_id in known], pa.string())
        spelled = check_late_labels(results, truths, step.snapshot.plan.ids).to_pylist()
        for probe_id, mate in zip(known, spelled, strict=True):
            given[probe_id] = given[probe_id]._replace(truth=mate)
        before = zip(results["truth"].to_pylist(), results["enrolled"].to_pylist(), strict=True)
        rows = [
            row
            for row, (truth, enrolled) in enumerate(before)
            if Label(truth, False if enrolled is False else None) != given[known[row]]
            and (correcting or (truth is None and enrolled is not False))
        ]
        step.labels = {sequences[known[row]]: given[known[row]] for row in rows}
    if step.labels:
        _, plan, state = step.snapshot
        truth, enrolled = zip(*step.labels.values(), strict=True)
        changes = results.take(rows), pa.array(truth, pa.string()), pa.array(enrolled, pa.bool_())
        for name in state["retired"]:
            state = fold.relabel_retired(state, late_labels(plan, state, *changes, name))
        step.follow(fold.relabel(plan, state, late_labels(plan, state, *changes)))
    return {
        "applied": len(step.labels),
        "unchanged": len(known) - len(step.labels),
        "unknown": [probe_id for probe_id in given if probe_id not in sequences],
    }


def accept(step: Checkpoint, matcher: str) -> dict[str, Any]:
    folded = fold.accept(step.snapshot.plan, step.snapshot.state, matcher)
    if folded.plan.version == step.snapshot.plan.version:  # a reference is lost, which must be on record
        folded = fold.next_plan(folded.plan, folded.state, folded.alerts)
    step.follow(folded)
    step.plans[-1] = step.plans[-1]._replace(cause="accept", changes={"accepted": matcher})
    return {"alerts": list(map(asdict, step.alerts))}


def configure(step: Checkpoint, patch: Mapping[str, Any], reason: str | None) -> dict[str, Any]:
    if reason is not None and not (isinstance(reason, str) and len(reason) <= LONGEST_REASON):
        raise SettingsError(f"A reason is text of up to {LONGEST_REASON:,} characters.")
    old = step.snapshot.configuration
    new = old.changed(patch)
    for name in new.layer["matchers"].keys() - old.layer["matchers"].keys():
        if given := patch.get("matchers", {}).get(name):
            refuse_misspelt(name, given.get("mode"), old.layer["matchers"])
    if "fusion" not in patch and "model" not in patch and new.plan.fuser.name != old.plan.fuser.name:
        log.warning(
            "With these settings the fusion is %r, no longer %r.", new.plan.fuser.name, old.plan.fuser.name
        )
    return _change(step, new, reason)


def forget(step: Checkpoint, erasure: Erasure) -> dict[str, Any]:
    """The part of an erasure that changes the stream: its state, and what its methods have learned."""
    old, plan, before = step.snapshot
    state, erasure.counts["learned"] = monitor_erasure.forget(plan, before, erasure.keys)
    erasure.counts["segments_kept"] = len(erasure.people.intersection(state["segments"]))
    new = erased_configuration(old, erasure)
    if new is old and encode_state(state["learning"]) == encode_state(before["learning"]):
        step.snapshot = step.snapshot._replace(state=state)
        return erasure.counts
    step.follow(fold.next_plan(new.plan, state, []))
    if new is not old:
        step.snapshot = step.snapshot._replace(configuration=new)
        step.plans[-1] = step.plans[-1]._replace(cause="settings", reason="An erasure.", changes={})
    return erasure.counts


def adopt(step: Checkpoint, layer: Layer, reason: str | None) -> dict[str, Any]:
    return _change(step, Configuration(layer, step.snapshot.configuration.registry), reason)


def _change(step: Checkpoint, new: Configuration, reason: str | None) -> dict[str, Any]:
    old = step.snapshot.configuration
    reset = step.reconfigure(new, reason, patch_between(old.stored(), new.stored()))
    return {
        "plan": step.snapshot.plan.version,
        "sequence": step.snapshot.probes,
        "changed": bool(step.plans),
        "added": [name for name in new.layer["matchers"] if name not in old.layer["matchers"]],
        "reset": reset,
        "alerts": list(map(asdict, step.alerts)),
        "settings": new.shown(),
    }


def _labels(labels: Mapping[Any, Truth]) -> dict[str, Label]:
    return {
        probe_id: Label(label or None, False if label is False else None)
        for probe_id, label in label_texts(labels).items()
    }
