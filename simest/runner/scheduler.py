"""Which batch comes next. Memory follows the work in hand, never the size of the grid."""

import math
import threading
from collections import Counter, defaultdict, deque

from simest.errors import StudyError
from simest.runner.backlog import PART_SIZE, Backlog
from simest.runner.worker import Batch, Outcome
from simest.store.pieces import Span

BATCH_SECONDS = 3.0
SHORTEST_SECONDS = 0.2
FATAL_DEATHS = 2  # deaths in one announced fit that make it the cause; one may be a lost node
MAX_DEATHS = 8  # of one batch, outside any fit


class Scheduler:
    """Hands out a backlog's batches, sized by the speed seen so far, and takes back those of lost workers.

    Several threads may use it. `changed` is its lock, on which they can wait for a batch to come free.
    """

    def __init__(self, backlog: Backlog, staged: list[Span]) -> None:
        self._backlog, self.changed = backlog, threading.Condition()
        self._unopened = backlog.open_parts()
        self._waiting: deque[Batch] = deque()
        self._pieces: dict[int, list[Span]] = {}  # of each open part
        self._staged: dict[int, list[Span]] = defaultdict(list)
        for span in staged:
            self._staged[span[0] // PART_SIZE].append(span)
        self._spent: list[Span] = []
        self._deaths: Counter[tuple[int, str]] = Counter()
        self._fit_seconds = 0.0  # a moving mean
        self._blind_size = 1  # positions in a batch until one has held a fit
        self.done, self.failed = backlog.reused, 0
        self._open_next()

    @property
    def finished(self) -> bool:
        return not self._pieces

    @property
    def fits_left(self) -> int:
        return max(self._backlog.study.fit_count - self.done, 0)

    @property
    def datasets_left(self) -> int:
        """The most workers that the rest can keep busy."""
        return max(min(self.fits_left, self._backlog.positions), 1)

    @property
    def seconds_left(self) -> float:
        """The time that one worker would need, or 0 before the first batch has ended."""
        return self.fits_left * self._fit_seconds

    def take(self, workers: int) -> Batch | None:
        """Return the next batch for one of so many workers, or None if all that is left is under way."""
        with self.changed:
            return self._take(workers) if self._waiting else None

    def record(self, batch: Batch, outcome: Outcome) -> None:
        """Take note of a batch that has ended."""
        with self.changed:
            self._record(batch, outcome)
            self.changed.notify_all()

    def give_back(self, batch: Batch, last_fit: tuple[int, str] | None, cause: str) -> None:
        """Take back the batch of a lost worker, which had last announced `last_fit` (a position and a name)."""
        with self.changed:
            self._give_back(batch, last_fit, cause)

    def _take(self, workers: int) -> Batch:
        batch = self._waiting.popleft()
        size = self._size(batch, workers)
        if not batch.pieces and batch.stop - batch.start > 1.5 * size:
            self._waiting.appendleft(batch._replace(start=batch.start + size, whole=False))
            batch = batch._replace(stop=batch.start + size, whole=False)
        if not self._waiting:
            self._open_next()
        spent, self._spent = tuple(self._spent), []
        return batch._replace(spent=spent)

    def _record(self, batch: Batch, outcome: Outcome) -> None:
        self.done += outcome.fitted
        self.failed += outcome.failed
        if outcome.fitted and outcome.seconds:
            each = outcome.seconds / outcome.fitted
            self._fit_seconds = (self._fit_seconds + each) / 2 if self._fit_seconds else each
        elif not outcome.fitted and not batch.pieces:
            self._blind_size = min(4 * self._blind_size, PART_SIZE)
        if outcome.committed:
            self._spent += self._pieces.pop(batch.part)
            return
        if outcome.stop < batch.stop:
            self._waiting.appendleft(batch._replace(start=outcome.stop, whole=False))
        self._pieces[batch.part].append((batch.start, outcome.stop))
        self._merge_if_covered(batch.part, batch.fits)

    def _give_back(self, batch: Batch, last_fit: tuple[int, str] | None, cause: str) -> None:
        if last_fit is None:
            if batch.deaths >= MAX_DEATHS:
                raise StudyError(
                    f"Workers were lost {MAX_DEATHS} times on the same rows, with no fit to blame ({cause}). "
                    "Check their memory and the output, then repeat the command: what is stored is kept."
                )
            self._waiting.appendleft(batch._replace(deaths=batch.deaths + 1))
            return
        position, fit = last_fit
        self._deaths[last_fit] += 1
        suspect = batch._replace(start=position, stop=position + 1, whole=False, deaths=1)
        if self._deaths[last_fit] >= FATAL_DEATHS:
            suspect = suspect._replace(given_up=(*batch.given_up, (fit, cause)))
        before = batch._replace(stop=position, whole=False, deaths=0)
        after = batch._replace(start=position + 1, whole=False, deaths=1)
        self._waiting.extendleft(each for each in (after, before, suspect) if each.start < each.stop)

    def _size(self, batch: Batch, workers: int) -> int:
        if not self._fit_seconds:
            return self._blind_size
        # Batches shrink towards the end, so that the workers finish together.
        seconds = min(max(self.seconds_left / (2 * workers), SHORTEST_SECONDS), BATCH_SECONDS)
        return math.ceil(seconds / (self._fit_seconds * len(batch.fits)))

    def _open_next(self) -> None:
        """Queue the next part, less the pieces of it that an interrupted run has left."""
        number, fits = next(self._unopened, (None, ()))
        if number is None:
            return
        start, stop = self._backlog.span(number)
        pieces = self._pieces[number] = []
        for piece in self._staged.pop(number, ()):
            if piece[0] >= start:
                if piece[0] > start:
                    self._waiting.append(Batch(number, start, piece[0], fits))
                pieces.append(piece)
                self.done += (piece[1] - piece[0]) * len(fits) if not self._backlog.grown else 0
                start = piece[1]
        if start < stop:
            self._waiting.append(Batch(number, start, stop, fits, whole=not pieces))
        self._merge_if_covered(number, fits)

    def _merge_if_covered(self, number: int, fits: tuple[str, ...]) -> None:
        start, stop = self._backlog.span(number)
        pieces = self._pieces[number]
        if sum(last - first for first, last in pieces) == stop - start:
            self._waiting.appendleft(Batch(number, start, stop, fits, pieces=tuple(pieces)))
