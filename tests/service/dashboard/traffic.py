"""Probes from many sites, some of which can be broken."""

import numpy as np
import pyarrow as pa

from streamfuse.analysis.faults import Fault
from streamfuse.batch.build import dense_column
from streamfuse.batch.views import dense_rows


def from_sites(sites, **faults):
    """For `Feed.send`. The sites take turns. Each fault is a kind, with its matcher and its sites."""

    def change(batch):
        column = np.resize(sites, len(batch))
        for kind, (matcher, *where) in faults.items():
            batch = Fault(kind, matcher)(batch, np.isin(column, where))
        return batch.append_column("site", pa.array(column))

    return change


def raised(batch, matcher="face"):
    place = batch.schema.get_field_index(matcher)
    return batch.set_column(place, batch.field(place), dense_column(dense_rows(batch[matcher]) + 1))
