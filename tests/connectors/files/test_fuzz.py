"""Whatever a file holds, it is read as valid batches or refused with an InputError that names it."""

import os
import random

import numpy as np
import pyarrow as pa
import pytest

from streamfuse import InputError
from tests.support.sources import mixed_batch, save, source, write

ROUNDS = 60 * int(os.environ.get("STREAMFUSE_FUZZ") or 1)

TEXTS = {
    "table": "probe_id,candidate_id,truth,enrolled,time,matcher,score\n"
    "p,a,a,1,2025-03-04,m,.5\nq,b,,0,,n,2\n",
    "table wide": "probe_id;candidate_id;face;voice;note\np;a;0,5;1;x\np;b;2;;x\nq;a;1;3;y\n",
    "matrix": ",a,b\np,0.5,1\nq,2,3\nsum,2.5,4\n",
    "jsonl": '{"probe_id": "p", "candidate_id": 1, "enrolled": true, "score": 0.5, '
    '"time": "2025-03-04", "x": [1]}\n' * 2,
    "trec": "1 Q0 a 1 0.5 t\n1 Q0 b 2 0.25 t\n2 Q0 a 1 3 t\n",
    "bob": "a a s 0.5\nb a s 1\na b t 2\n",
    "bob csv": "probe_key,probe_subject_id,bio_ref_subject_id,score\ns,a,a,1\ns,a,b,2\n",
    "trials": "1 1 0.5 1.5\n1 1 0.25 2\n2 1 0.5 3\n",
    "table list": "p a 0.5\np b 0.25\nq a 1.5\nq b 2\n",
    "table labelled": "qid,docno,rank,cos,bm25,relevance\np,a,1,.5,7,1\np,b,2,.25,3,0\nq,a,1,.5,2,2\n",
    "matrix wider": ",probe,a,b,notes,truth\n0,p,0.5,1,x,a\n1,q,2,3,,b\n",
    "jsonl nested": '{"p": {"a": 0.5, "b": 1},\n "q": [["a", 2]], "r": {}}',
    "trials labelled": "1 0.5\n-1 0.25\n-1 0.75\n",
    "frte": "searchId candidateRank searchRetCode isAssigned templateId score\ns 0 0 1 a 2\nt 0 4 0  -1\n",
}
TRUTHS = [
    "probe_id,truth,enrolled\np,a,1\nq,,0\n",
    "p 0 a 1\np 0 b 0\nq 0 a 2\n",
    "1 p a\n0 p b\n1 q b\n",
    '{"p": {"a": 1}, "q": ["a", "b"]}',
]
INSERTS = [
    *(bytes([byte]) for byte in b',;\t "\n\r#.-0e{}[\\\x00\xff'),
    b"nan",
    b"1e999",
    b"null",
    b"\\ud800",
    b"truth",
]


def damaged(original, seed, binary=False):
    rng = random.Random(seed)
    data = bytearray(original)
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(data) + 1)
        if binary:
            data[start : start + 1] = [rng.choice([0, 1, 127, 128, 255, rng.randrange(256)])]
        else:
            data[start : start + rng.choice([0, 0, 1, 1, 5, 30])] = rng.choice([b"", rng.choice(INSERTS)])
    return bytes(data)


def outcomes(folder, original, opener, binary=False):
    seen = set()
    for seed in range(ROUNDS):
        path = write(folder / f"m{seed}", damaged(original, seed, binary))
        try:
            opened = opener(path, seed)
            assert sum(map(len, opened.batches())) == opened.probes or opened.probes is None
            seen.add("read")
        except InputError as error:
            seen.add("refused" if str(path) in str(error) else f"unplaced: {error}")
    return seen


@pytest.mark.parametrize("form", TEXTS)
def test_damaged_text(tmp_path, form):
    def opener(path, seed):
        return source(path, format=form.split()[0] if seed % 2 else None)

    assert outcomes(tmp_path, TEXTS[form].encode(), opener) == {"read", "refused"}


@pytest.mark.parametrize("text", TRUTHS)
def test_damaged_truth(tmp_path, text):
    scores = save(tmp_path / "scores", mixed_batch(2).set_column(0, "probe_id", pa.array("pq")))
    assert outcomes(tmp_path, text.encode(), lambda path, _: source(scores, truth=path)) == {
        "read",
        "refused",
    }


@pytest.mark.parametrize("form", ["file", "stream", "lz4", "parquet", "npy", "comparisons"])
def test_damaged_binary(tmp_path, form):
    path = tmp_path / "original.npy"
    if form == "npy":
        np.save(path, np.ones((6, 6)))
    elif form == "lz4":
        save(path, mixed_batch(9), "file", 4, "lz4")
    elif form == "comparisons":
        save(path, pa.table({"probe_id": [*"ppq"], "candidate_id": [1, 2, 1], "face": [0.5, 1, 2]}))
    else:
        save(path, mixed_batch(9), form, 4)
    seen = outcomes(tmp_path, path.read_bytes(), lambda path, _: source(path, batch_size=3), binary=True)
    assert seen == {"read", "refused"}
