"""What speaks for and against each machine."""

from collections.abc import Iterator
from functools import cached_property

from opskit.discovery.attempts import KnownFrom
from opskit.evidence.observations import Meaning, Observation
from opskit.investigation.burn_ins import burn_in_clues
from opskit.investigation.case import (
    CLOSE,
    LAG,
    LEAD,
    LOSS_LAG,
    NO_EXIT_OF_ITS_OWN,
    RETURN_LAG,
    START_UP,
    TIE,
    Case,
)
from opskit.investigation.causes import is_singled_out, setup_failures, touched_the_job
from opskit.investigation.fabric import port_clues, unanswering
from opskit.investigation.sentences import relative, sentence
from opskit.investigation.weights import Clue, Weight
from opskit.support.text import count, duration_text

_FAULTS = (Meaning.FAULT, Meaning.DOWN, Meaning.MISSING_GPU)


class Clues:
    def __init__(self, case: Case, origin: list[Observation]) -> None:
        self._case = case
        self._began_with = origin
        self._origin = {seen.node for seen in origin}
        exits = (e for e in case.endings if e.node and e.meaning is not Meaning.STOPPED)
        self._first = {seen.node for seen in exits if seen.time == case.first}
        self._gone = {node for node in case.attempt.nodes if case.is_gone(node)}
        setup = setup_failures(case)
        self._bad_setup = {seen.node: seen for seen in setup} if is_singled_out(case, setup) else {}
        self._unanswering = unanswering(case, origin)

    def about(self, node: str) -> Iterator[Clue]:
        case = self._case
        faults = [sign for sign in case.signs.get(node, ()) if sign.meaning in _FAULTS]
        if not case.failed:
            faults += (s for s in case.reported_on.get(node, ()) if s.meaning is Meaning.FAULT)
            yield from (Clue(Weight.REMARK, f"{sign.text}.", sign) for sign in faults)
            return
        dated = any(case.offset(sign.time) is not None for sign in faults)
        for sign in faults:
            offset = case.offset(sign.time)
            yield self._undated(sign, dated) if offset is None else self._dated(sign, offset)
        yield from self._reported(node)
        yield from port_clues(case, node, self._began_with)
        yield from self._repairs(node)
        yield from burn_in_clues(case, node)
        yield from self._losses(node)
        yield from self._rejections(node, bool(faults))
        if faults and case.is_hanging(node):
            yield Clue(Weight.REMARK, "Its pod still looks Running, as a hung rank does.")
        ending = next(iter(case.ended_on.get(node, ())), None)
        if (
            ending
            and self._was_first(node)
            and ending.meaning is Meaning.EXIT
            and node not in self._origin
        ):
            text = (
                f"Its pod {ending.pod} was the first to fail. That alone blames nobody: "
                "the first to notice a dead peer is often a victim."
            )
            yield Clue(Weight.FIRST_EXIT, text)

    def possibilities(self, node: str) -> Iterator[Clue]:
        """For a node on which the job is not known to have run."""
        for sign in self._case.near(node, LAG, *_FAULTS, Meaning.REPAIR):
            offset = self._case.offset(sign.time) or 0
            text = (
                f"{sign.text}, {relative(offset)}. A possibility: the job may not have run there."
            )
            yield Clue(Weight.POSSIBLE - abs(offset) / LEAD, text, sign, offset)

    def _was_first(self, node: str) -> bool:
        return self._first == {node} and len(self._case.attempt.nodes) > 1

    def _suffered(self, node: str) -> bool:
        """Whether its pod was among the first to fail, or never told how it fared."""
        ended = self._case.ended_on.get(node, ())
        early = any((self._case.offset(seen.time) or 0) <= TIE for seen in ended)
        return early or not ended or node in self._origin

    def _dated(self, sign: Observation, offset: float) -> Clue:
        case = self._case
        said = f"{sign.text}, {relative(offset)}."
        start = case.start_on(sign.node)
        before_start = start is not None and offset < start
        if not case.held.get(sign.gpu, True):
            return Clue(Weight.FAR, f"{said} The job did not hold that GPU.", sign, offset)
        if offset > LAG:
            weight = Weight.FAR + 20 * LAG / offset
            return Clue(weight, f"{said} That is too late to explain it.", sign, offset)
        if before_start or offset < -LEAD:
            return self._earlier(sign, offset, start if before_start else None, said)
        if doubt := self._doubted(sign, offset, said):
            return doubt
        shares = [each for each in case.signs[sign.node] if each.meaning is Meaning.SHARED]
        shares = [] if sign.gpu in case.held else shares
        if sign.gpu and shares and not touched_the_job(case, sign):
            text = f"{said} {shares[0].text}, and nothing shows that this was one of them."
            return Clue(Weight.UNTIED, text, sign, offset)
        weight = Weight.FAULT + 40 * offset / LEAD if offset <= 0 else 92 - 20 * offset / LAG
        return Clue(weight, said, sign, offset, circumstantial=bool(sign.gpu and shares))

    def _doubted(self, sign: Observation, offset: float, said: str) -> Clue | None:
        """It came around the failure, but the order of events speaks against it."""
        case = self._case
        node = sign.node
        down = sign.meaning is Meaning.DOWN
        after = case.came_after_the_exit(sign)
        tied = node in self._origin or self._was_first(node)
        if down and offset > 0 and self._was_cleared_away(sign):
            why = "That was meant, and the job had left."
            tied = False
        elif after and (down or case.is_from_the_kernel(sign)):
            why = "The job's pod had ended by then."
        elif case.worked_after(sign) and not (down and sign.until):
            why = "The job went on working."
            tied = not down and (tied or case.is_hanging(node))
        elif down and node in self._blipped:
            most = len(self._blipped) > max(len(case.attempt.nodes) / 2, 1)
            why = "It came back, as did most of the job's nodes." if most else "It came back."
            tied = not most
        else:
            return None
        return Clue(Weight.LIKELY if tied else Weight.UNTIED, f"{said} {why}", sign, offset, True)

    def _was_cleared_away(self, down: Observation) -> bool:
        """Autoscalers, kured and our own repairs may stop a node as soon as a job has left it."""
        case = self._case
        node = down.node
        deleted = node not in case.ended_on and not case.is_hanging(node)
        before = case.near(node, case.offset(down.time) or 0, Meaning.NOTICE, Meaning.ACTION)
        meant = any(s.meaning is Meaning.NOTICE or (case.offset(s.time) or 0) > 0 for s in before)
        return meant and (deleted or case.came_after_the_exit(down))

    @cached_property
    def _blipped(self) -> set[str]:
        return set(filter(self._had_a_blip, self._case.attempt.nodes))

    def _had_a_blip(self, node: str) -> bool:
        """It was Ready again well before the failure, on the same boot, and its pod had lived."""
        case = self._case
        changes = case.near(node, LAG, Meaning.DOWN, Meaning.RETURN, Meaning.REBOOT)
        meanings = {seen.meaning for seen in (*changes, *case.ended_on.get(node, ()))}
        if Meaning.DOWN not in meanings or meanings & {Meaning.REBOOT, *NO_EXIT_OF_ITS_OWN}:
            return False
        last = max(changes, key=case.order)
        return last.meaning is Meaning.RETURN and (case.offset(last.time) or 0) < -CLOSE

    def _earlier(self, sign: Observation, offset: float, start: float | None, said: str) -> Clue:
        """A fault from before the job's `start` there, or else from long before the failure."""
        case = self._case
        far = Clue(
            Weight.FAR + 10 * min(LEAD / -offset, 1) if offset else Weight.FAR,
            f"{said} That is too long before to explain it.",
            sign,
            offset,
        )
        if start is None:
            # In a restart loop, only the latest of the failures is on record.
            if case.looping and sign.until and (case.offset(sign.until) or 0) >= -LEAD:
                text = f"{sign.text}, {duration_text(offset)} before the latest of many failures."
                return Clue(Weight.LIKELY, text, sign, offset, circumstantial=True)
            return far
        if not self._stood_at(sign, offset, start):
            over = Clue(Weight.FAR, f"{said} It was over before the job began there.", sign, offset)
            return over if offset >= -LEAD else far
        if -start > START_UP and not case.looping:
            text = f"{said} The job began after that, and then ran for {duration_text(start)}."
            return Clue(Weight.POSSIBLE, text, sign, offset) if offset >= -LEAD else far
        if offset < -LEAD and not self._suffered(sign.node):
            return far
        text = f"{said} It still stood when the job began there, shortly before it failed."
        return Clue(
            Weight.LIKELY + 10 / (1 - offset / LEAD), text, sign, offset, circumstantial=True
        )

    def _stood_at(self, sign: Observation, offset: float, start: float) -> bool:
        case = self._case
        if sign.until:
            return (case.offset(sign.until) or 0) >= start
        # An event tells of a moment. A hardware fault is taken to last a while, or until a reboot.
        returns = case.near(sign.node, start, Meaning.RETURN, Meaning.REBOOT)
        cleared = any((case.offset(each.time) or 0) > offset for each in returns)
        return sign.meaning is not Meaning.DOWN and offset >= -LEAD and not cleared

    def _undated(self, sign: Observation, dated: bool) -> Clue:
        """With no time of its own, a fault needs something else to tie it to this job."""
        if dated or not self._case.held.get(sign.gpu, True):
            return Clue(Weight.FAR - 2, f"{sign.text}.", sign)
        if (latest := self._case.offset(sign.latest) or 0) < -LEAD:
            text = f"{sign.text}, at least {relative(latest)}. That is too long before."
            return Clue(Weight.FAR, text, sign)
        if sign.meaning is Meaning.MISSING_GPU:
            return Clue(Weight.LIKELY - 2 * (not self._was_first(sign.node)), f"{sign.text}.", sign)
        if sign.node in self._origin:
            text = f"{sign.text}, at an unknown time, and the failure began there."
            return Clue(Weight.LIKELY, text, sign, circumstantial=True)
        if self._was_first(sign.node):
            text = f"{sign.text}, since an unknown time, and the first pod failed there."
            return Clue(Weight.UNTIED + 5, text, sign)
        return Clue(Weight.POSSIBLE, f"{sign.text}, at an unknown time.", sign)

    def _reported(self, node: str) -> Iterator[Clue]:
        case = self._case
        for seen in case.reported_on.get(node, ()):
            if seen.meaning is Meaning.FAULT:
                yield Clue(Weight.OWN_REPORT, sentence(seen), seen, case.offset(seen.time))
                break
        if setup := self._bad_setup.get(node):
            text = f"{sentence(setup)} Pods on other nodes got further."
            yield Clue(Weight.REFUSED, text, setup, case.moment(setup))
        if lines := self._unanswering.get(node):
            nodes = count(len({seen.node for seen in lines}), "node")
            text = (
                f"{nodes} got no answer from its adapter, while its pod {lines[0].peer} was alive."
            )
            yield Clue(Weight.LIKELY, text, lines[0], circumstantial=True)

    def _repairs(self, node: str) -> Iterator[Clue]:
        """The condition is cleared by now. An agent asks for its repair once the pods have left."""
        case = self._case
        for sign in case.near(node, RETURN_LAG, Meaning.REPAIR):
            offset = case.offset(sign.time) or 0
            start = case.start_on(node)
            if start is not None and offset < start:
                continue
            drained = any(e.meaning is Meaning.DISRUPTION for e in case.ended_on.get(node, ()))
            tied = drained or node in self._origin or self._was_first(node)
            # Where the fault itself is on record, its own time is the better guide.
            known = any(
                each.meaning is Meaning.FAULT and each.time
                for each in case.near(node, offset, Meaning.FAULT)
            )
            likely = not known and (offset <= LAG or tied)
            weight = Weight.LIKELY if likely else Weight.REMARK if known else Weight.UNTIED
            text = f"{sign.text}, {relative(offset)}."
            yield Clue(weight, text, sign, min(offset, 0) if drained else offset, not drained)

    def _losses(self, node: str) -> Iterator[Clue]:
        case = self._case
        ended = case.ended_on.get(node, [])
        present = [member for member in case.members.get(node, ()) if member.pod.phase]
        hanging = not ended and any(not member.pod.finished for member in present)
        # No exit of its own was ever reported, as happens when the machine stops under the pod.
        silent = (
            hanging or not (present or ended) or any(e.meaning in NO_EXIT_OF_ITS_OWN for e in ended)
        )
        gone = next((s for s in case.signs.get(node, ()) if s.meaning is Meaning.GONE), None)
        gone = gone if node in self._gone else None
        if gone and node in case.outlasted:
            text = f"{gone.text}, but it was still there half an hour after the failure."
            yield Clue(Weight.REMARK, text, gone)
            gone = None
        noticed = case.offset(ended[0].time) if ended else None
        how = f"its pod {ended[0].text}" if ended else "its pod never reported an exit"
        if gone and not silent:
            # An autoscaler takes a dead job's nodes alike, and not just the first to fail.
            alone = len(case.attempt.nodes) > 2 and len(self._gone) == 1 and self._was_first(node)
            alone = alone and not any(s.meaning is Meaning.NOTICE for s in case.signs[node])
            yield Clue(
                Weight.LIKELY if alone else Weight.GONE_LATER, f"{gone.text}.", gone, None, True
            )
        if not silent:
            return
        if gone:
            # With the pod gone too, the Node may just as well have been scaled away afterwards.
            timely = bool(present or ended) and (noticed is None or noticed <= LOSS_LAG)
            yield Clue(
                Weight.VANISHED if timely else Weight.UNTIED,
                f"{gone.text}, and {how}.",
                gone,
                noticed,
            )
        elif ended and ended[0].meaning is Meaning.LOST and (noticed or 0) <= LOSS_LAG:
            weight = Weight.RETURNED if case.was_down(node) else Weight.FAR + 10
            yield Clue(weight, f"Its pod {ended[0].text}.", ended[0], noticed)
        start = case.start_on(node)
        for sign in case.near(node, RETURN_LAG, Meaning.RETURN, Meaning.REBOOT):
            offset = case.offset(sign.time) or 0
            # A pod that still runs after its node's return has plainly survived it.
            died = bool(ended) or (sign.meaning is Meaning.REBOOT and not case.is_hanging(node))
            died = died and not (sign.meaning is Meaning.REBOOT and self._had_left(sign))
            if died and start is not None and offset > start:
                text = f"It came back up {relative(offset)}, and {how}."
                weight = Weight.RETURNED if ended or offset <= LOSS_LAG else Weight.UNTIED
                yield Clue(weight, text, sign, noticed, circumstantial=not ended)
                break

    def _had_left(self, boot: Observation) -> bool:
        """A pod whose machine stops is listed until that is back, and so is seen to the last."""
        if boot.node in self._case.ended_on:
            return False
        members = self._case.members.get(boot.node, ())
        times = [
            member.pod.metadata.deletion_timestamp
            for member in members
            if member.known_from is KnownFrom.PROMETHEUS
        ]
        return 0 < len(members) == len(times) and all(
            t and boot.time and t < boot.time for t in times
        )

    def _rejections(self, node: str, faulty: bool) -> Iterator[Clue]:
        case = self._case
        ending = next(iter(case.ended_on.get(node, ())), None)
        if ending is None or ending.meaning is not Meaning.REJECTED:
            return
        if (offset := case.offset(ending.time) or 0) > TIE:
            return
        returns = (
            case.offset(s.time) or 0 for s in case.near(node, TIE, Meaning.RETURN, Meaning.REBOOT)
        )
        if not faulty and any(when > -300 for when in returns):
            text = "Its kubelet rejected the job's pod, as one just restarted does."
            yield Clue(Weight.POSSIBLE, text, ending)
        else:
            text = "Its kubelet could not give the job's pod its devices."
            yield Clue(Weight.REFUSED, text, ending, offset)
