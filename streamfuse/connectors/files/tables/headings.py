"""What the field calls its columns. Where a table has two names of one kind, the earlier here counts."""

import re

PROBE = ("probe_id", "probe", "query_id", "qid", "query")
CANDIDATE = (
    *("candidate_id", "candidate", "gallery_id", "reference_id"),
    *("docno", "doc_id", "document_id", "corpus_id", "document", "doc"),
)
MATE = ("truth", "mate", "mate_id", "true_id")

# Whether a comparison is with a mate. A grade may also say how good a one.
GRADE = ("relevance", "grade", "rel")
LABEL = (
    *("is_genuine", "genuine", "is_mate", "is_mated", "mated", "is_target", "is_same", "same"),
    *("is_relevant", "relevant", "ground_truth", "y_true", *GRADE, "label", "target"),
)

GENUINE = ("true", "yes", "t", "y", "target", "tgt", "genuine", "mated", "same", "match")
IMPOSTOR = (
    *("false", "no", "f", "n", "nontarget", "non-target", "imp", "impostor", "imposter"),
    *("nonmated", "non-mated", "different", "nonmatch", "non-match"),
)

# 1, 0 or -1, also as NumPy writes them.
LABEL_NUMBER = re.compile(r"(?i)[-+\u2212]?[01]([.,]0*)?(e[-+]?0+)?")

# The heading of a column of ids, whichever they are.
ID_HEADING = re.compile(
    r"((probe|query|gallery|candidate|subject|person|user|sample|image|file|name|index|id)s?)+|unnamed0"
)


def key(name: str) -> str:
    """What `probe_id`, `Probe ID` and `probeId` have in common."""
    return (name if name.isalnum() else re.sub(r"[\W_]", "", name)).casefold()


def words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def is_label(cell: str) -> bool:
    return cell.casefold() in GENUINE + IMPOSTOR or bool(LABEL_NUMBER.fullmatch(cell))
