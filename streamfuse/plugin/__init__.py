"""Everything that a plugin needs: the base classes, what they are handed, and the hook marker."""

from streamfuse.arrays import Bools, Floats
from streamfuse.errors import InputError
from streamfuse.plugin.alert import Alert
from streamfuse.plugin.array import Array
from streamfuse.plugin.ballot import Ballot
from streamfuse.plugin.evidence import CONTENDERS, Evidence, Labels, Status
from streamfuse.plugin.fuser import AdditiveFuser, Fuser
from streamfuse.plugin.hooks import hookimpl
from streamfuse.plugin.normalizer import Normalizer
from streamfuse.plugin.notifier import CorrectionNotice, Notice, Notifier
from streamfuse.plugin.observer import Learner, Observer, State
from streamfuse.plugin.reader import IndexedFile, LoadedFile, Reader
from streamfuse.plugin.rows import Rows, row_sum
from streamfuse.plugin.rule import AlertRule
from streamfuse.plugin.running import RunningStatistics
from streamfuse.plugin.sink import Record, Sink
from streamfuse.plugin.source import Message, Source
from streamfuse.plugin.training import FuserTraining, NormalizerTraining

__all__ = [
    "CONTENDERS",
    "AdditiveFuser",
    "Alert",
    "AlertRule",
    "Array",
    "Ballot",
    "Bools",
    "CorrectionNotice",
    "Evidence",
    "Floats",
    "Fuser",
    "FuserTraining",
    "IndexedFile",
    "InputError",
    "Labels",
    "Learner",
    "LoadedFile",
    "Message",
    "Normalizer",
    "NormalizerTraining",
    "Notice",
    "Notifier",
    "Observer",
    "Reader",
    "Record",
    "Rows",
    "RunningStatistics",
    "Sink",
    "Source",
    "State",
    "Status",
    "hookimpl",
    "row_sum",
]
