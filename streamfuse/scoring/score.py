"""Scoring: a pure function of a batch and a plan."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from streamfuse.arrays import AnyArray
from streamfuse.batch.chunk import Work, load
from streamfuse.batch.validate import probe_columns
from streamfuse.errors import InputError
from streamfuse.plugin import Evidence
from streamfuse.scoring.block import read_blocks
from streamfuse.scoring.checks.clues import find_clues
from streamfuse.scoring.columns import admitted, open_columns
from streamfuse.scoring.context import segments_of
from streamfuse.scoring.decision import decided
from streamfuse.scoring.evidence import evidence_depth, impostor_sample, mate_scores, row_evidence
from streamfuse.scoring.kernels.ids import id_keys
from streamfuse.scoring.plan import Plan
from streamfuse.scoring.ranking import Ranking, rank, scan_depth
from streamfuse.scoring.results import make_results
from streamfuse.scoring.step_inputs import step_inputs


@dataclass(frozen=True)
class Scored:
    results: pa.RecordBatch
    evidence: Evidence


def score(work: Work, plan: Plan) -> Scored:
    """Probes are numbered from 0, because their place in the stream is not known yet."""
    batch = load(work)
    try:
        batch = admitted(batch, plan)
        columns = open_columns(batch, plan)
        segments, segment = segments_of(batch, plan.by)
    except (InputError, pa.ArrowException) as error:
        raise InputError(
            str(error) if isinstance(work, pa.RecordBatch) else f"{work.place}: {error}"
        ) from error
    shadow = np.array([matcher.shadow for matcher in plan.matchers])
    quarantined = plan.quarantined(segments, segment)
    out = quarantined | shadow
    probes = probe_columns(batch)
    truth = id_keys(probes["truth"])
    enrolled = probes["enrolled"]
    unenrolled = ~np.asarray(enrolled.fill_null(True)) if enrolled.false_count else np.zeros(len(batch), bool)
    labelled = (truth != 0) | unenrolled
    has_labels = bool(labelled.any())
    if has_labels:
        truth_refs, probe_keys = columns.pool.find(probes["truth"]), id_keys(probes["probe_id"])

    rankings, parts, scans = [], [], []
    inputs: list[dict[str, AnyArray]] = []
    for block in read_blocks(columns, max(evidence_depth(plan), scan_depth(plan) or 0)):
        span = block.span
        scans.append(block.scans)
        rankings.append(rank(plan, block, out[span].T))
        part = row_evidence(plan, block, rankings[-1])
        if has_labels:
            part["mate_score"] = mate_scores(block, truth[span], truth_refs[span])
            part["impostor_sample"] = impostor_sample(
                block, probe_keys[span], truth_refs[span], labelled[span]
            )
        else:
            part["mate_score"] = np.full(part["mean"].shape, np.nan)
            part["impostor_sample"] = np.empty((block.size, 0, len(plan.matchers)))
        parts.append(part)
        inputs += step_inputs(plan, block, truth[span]) if plan.learning_steps else ()

    ranking = Ranking(*(_joined(list(arrays)) for arrays in zip(*rankings, strict=True)))
    fields = _joined_tables(parts)
    leaders = fields.pop("top_refs")
    evidence = Evidence(
        matchers=plan.names,
        shadow=shadow,
        segments=segments,
        sequence=np.arange(len(batch)),
        segment=segment,
        time=probes["time"].to_numpy(zero_copy_only=False),
        context=columns.context,
        clues={**find_clues(plan, columns, scans, probes), **_joined_tables(inputs)},
        truth=truth,
        unenrolled=unenrolled,
        quarantined=quarantined,
        winner=columns.pool.keys[ranking.refs[:, 0]],
        winner_score=ranking.scores[:, 0].copy(),
        has_threshold=np.zeros(len(batch), bool),
        rejected=np.zeros(len(batch), bool),
        other_winner=columns.pool.keys[ranking.other_refs],
        contender_ids=ranking.contender_ids,
        contender_scores=ranking.contender_scores,
        contender_fused=ranking.contender_fused,
        **fields,
    )
    evidence = decided(plan, evidence)
    return Scored(make_results(batch, plan, probes, columns.pool, ranking, leaders, evidence), evidence)


def _joined(arrays: list[AnyArray]) -> AnyArray:
    return np.ascontiguousarray(arrays[0]) if len(arrays) == 1 else np.concatenate(arrays)


def _joined_tables(parts: list[dict[str, AnyArray]]) -> dict[str, AnyArray]:
    return {name: _joined([part[name] for part in parts]) for name in parts[0]} if parts else {}
