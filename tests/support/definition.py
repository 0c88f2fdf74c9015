"""Fusion as the docs define it: dictionaries, loops and SciPy. It shares no code with the product."""

import math
import statistics

import numpy as np
from scipy.optimize import brentq


def surprisal(scores, tail=20):
    top = sorted(scores.values(), reverse=True)[:tail]
    threshold = top[-1]
    excesses = [score - threshold for score in top[1:-1]]
    if len(top) < 5 or not any(excesses):
        excesses.append(top[0] - threshold)
    if not any(excesses):
        return dict.fromkeys(scores, float(len(top) < tail))
    scale = sum(excesses) / len(excesses)
    return {candidate: max(0.0, (score - threshold) / scale) for candidate, score in scores.items()}


def wscore(scores):
    top = sorted(scores.values(), reverse=True)[:5]
    low = top[-1]
    if len(top) < 3 or top[1] == low:
        unit = top[0] - low or 1.0
        return {
            candidate: 1 - 0.5 ** ((1 + (score - low) / unit) ** 4) if score >= low else 0.0
            for candidate, score in scores.items()
        }
    spread = top[1] - low
    tail = (np.array(top[1:]) - low) / spread + 1
    logs = np.log(tail)
    shape = brentq(lambda k: (tail**k @ logs) / (tail**k).sum() - 1 / k - logs.mean(), 0.1, 200, xtol=1e-14)
    scale = np.mean(tail**shape) ** (1 / shape)
    return {
        candidate: -math.expm1(-((min(max((score - low) / spread + 1, 0), 1e3) / scale) ** shape))
        for candidate, score in scores.items()
    }


def zscore(scores):
    mean, deviation = statistics.fmean(scores.values()), statistics.pstdev(scores.values())
    return {
        candidate: (score - mean) / deviation if deviation else 0.0 for candidate, score in scores.items()
    }


NORMALIZERS = {"surprisal": surprisal, "wscore": wscore, "zscore": zscore}


def clean(pairs, sign=1, missing=None):
    """Each candidate's best valid score, with higher better."""
    scores = {}
    for candidate, score in pairs:
        if candidate != "-1" and abs(score) < 2.0**126 and score != missing:
            scores[candidate] = max(sign * score, scores.get(candidate, -math.inf))
    return scores


def fuse(rows, normalizer, weights):
    """`rows` has one {candidate: score} per matcher. Returns {candidate: fused}."""
    fused = {candidate: 0.0 for row in rows for candidate in row}
    for row, weight in zip(rows, weights, strict=True):
        if row:
            normalized = NORMALIZERS[normalizer](row)
            low, high = min(normalized.values()), max(normalized.values())
            unlisted = low - (low == high) if normalizer == "zscore" else 0.0
            for candidate in fused:
                fused[candidate] += weight * normalized.get(candidate, unlisted)
    return fused


def own_order(rows, weights):
    """{candidate: what decides a tie}, with higher better."""
    order = {}
    for row, weight in zip(rows, weights, strict=True):
        low, high = min(row.values(), default=0), max(row.values(), default=0)
        for candidate, score in row.items():
            level, listings = order.get(candidate, (0.0, 0))
            order[candidate] = (
                level + weight * ((score - low) / (high - low) if high > low else 1),
                listings + 1,
            )
    return order
