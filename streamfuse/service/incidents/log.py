"""Follows a stream's alerts and corrections. It keeps no probe's or person's id, since ids can be erased."""

import threading
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from functools import lru_cache

from streamfuse.errors import StorageError
from streamfuse.monitor.alerts import identity
from streamfuse.service.incidents.corrections import find_runs
from streamfuse.service.incidents.incident import Episode, Incident, Moment, Run
from streamfuse.service.limits import PAGE
from streamfuse.service.refusals import UnavailableError
from streamfuse.service.stream import AnyStream, Json

# A later alert is a fault of its own, or one site that stays broken would absorb every other's faults.
JOINS_WITHIN = timedelta(minutes=15)
KEPT_EPISODES = 10_000


class IncidentLog:
    def __init__(self, stream: AnyStream) -> None:
        self._stream, self._lock = stream, threading.Lock()
        self._last_alert = self._last_correction = 0
        self._incidents: dict[int, Incident] = {}
        self._episodes: defaultdict[object, list[Episode]] = defaultdict(list)  # by the alert's identity
        self._newest: dict[object, int] = {}  # the incident, by rule, matcher and key
        self._began: dict[object, int] = {}  # the incident, by an episode's first firing
        self.outage: str | None = None  # why the logs could not be read, the last time
        self._commit_time = lru_cache(KEPT_EPISODES)(self._read_commit_time)

    def incidents(self) -> list[Incident]:
        """Oldest first, and as last known during an `outage`."""
        with self._lock:
            try:
                self._catch_up()
                self.outage = None
            except (UnavailableError, StorageError) as error:
                self.outage = str(error)
            return list(self._incidents.values())

    def describe(self, incident: Incident) -> Json:
        return incident.as_json(self.onset_time(incident))

    def onset_time(self, incident: Incident) -> str | None:
        """The first call looks up the probe at its onset, which may be in a Parquet file."""
        if incident.onset is not None:
            with suppress(UnavailableError, StorageError):
                return self._commit_time(incident.onset, incident.fired.partition)
        return None

    def _read_commit_time(self, sequence: int, partition: int | None) -> str | None:
        found = self._stream.look_up_at(sequence, partition)
        return found["audit"]["time"] if found else None

    def _catch_up(self) -> None:
        self._read_alerts()
        for alert, moment, run in find_runs(self._stream, self._last_correction):
            self._read_alerts()  # its alert may have been committed meanwhile
            self._assign(alert, moment, run)
            self._last_correction = run.last

    def _read_alerts(self) -> None:
        while page := self._stream.alerts(self._last_alert, PAGE):
            for alert in page:
                self._take(alert)
            self._last_alert = page[-1]["id"]
            self._forget_oldest()

    def _take(self, alert: Json) -> None:
        earlier, moment = self._episodes[identity(alert)], Moment.of(alert, alert["time"])
        if earlier and (current := earlier[-1]).resolved is None:
            if alert["state"] == "firing":
                earlier[-1] = replace(current, alert=alert)
            else:
                earlier[-1] = replace(current, resolved=moment, resolution=alert["message"])
            incident = self._incidents[current.incident]
            episodes = [earlier[-1] if own is current else own for own in incident.episodes]
            self._incidents[incident.id] = replace(incident, episodes=episodes)
        elif alert["state"] == "firing":
            incident, onset = self._incident_for(alert, moment), alert["figures"].get("onset")
            known = isinstance(onset, int) and 0 <= onset <= moment.sequence  # a plugin may say anything
            earlier.append(Episode(incident.id, alert, moment, onset if known else None))
            self._began[_firing(alert, moment)] = incident.id
            self._incidents[incident.id] = replace(incident, episodes=[*incident.episodes, earlier[-1]])

    def _incident_for(self, alert: Json, moment: Moment) -> Incident:
        subject = alert["rule"], alert["matcher"], alert["key"]
        newest = self._incidents.get(self._newest.get(subject, 0))
        if newest and newest.firing and moment.time - newest.fired.time <= JOINS_WITHIN:
            return newest
        self._newest[subject] = alert["id"]
        return Incident(alert["id"])

    def _assign(self, alert: Json, moment: Moment, run: Run) -> None:
        """To the episode that its alert began. One that only joined or updated it goes to the latest."""
        begun = (
            own for own in reversed(self._episodes.get(identity(alert), ())) if not moment.precedes(own.fired)
        )
        number = self._began.get(_firing(alert, moment)) or next((own.incident for own in begun), None)
        if number:
            self._incidents[number] = replace(
                self._incidents[number], runs=[*self._incidents[number].runs, run]
            )

    def _forget_oldest(self) -> None:
        excess = sum(map(len, self._episodes.values())) - KEPT_EPISODES
        for incident in list(self._incidents.values()) if excess > 0 else ():
            if excess > 0 and not incident.firing:
                excess -= len(self._incidents.pop(incident.id).episodes)
                for episode in incident.episodes:
                    self._began.pop(_firing(episode.alert, episode.fired), None)
                    self._episodes[own := identity(episode.alert)].remove(episode)
                    if not self._episodes[own]:
                        del self._episodes[own]


def _firing(alert: Json, moment: Moment) -> object:
    return identity(alert), moment.partition, moment.sequence
