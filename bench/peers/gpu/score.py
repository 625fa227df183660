"""Sets olaconv's results beside the peers', as text and as tab-separated values."""

from dataclasses import dataclass

from peers.gpu.measure import PeerResult
from peers.scoreboard.board import Board
from peers.tables import figure, show
from peers.targets import Target

HEADER = (
    f"{'name':<20}{'olaconv ms':>11}{'error':>9}  {'best peer':<22}{'peer ms':>9}"
    f"{'speed-up':>10}{'target':>8}  candidate"
)


def label(result: PeerResult) -> str:
    return ":".join(filter(None, (result.peer.name, result.peer.variant)))


@dataclass(frozen=True)
class Score:
    ours: dict[str, str]  # a row of `olaconv-bench suite --tsv`
    target: Target
    results: list[PeerResult]
    unsupported_feature: str  # why they were skipped, if they were

    def best(self, tf32: bool = False) -> tuple[str, float | None, float | None]:
        """The fastest accurate peer's name, milliseconds and error."""
        timed = [
            (result.milliseconds, result.peer.name, result.error)
            for result in self.results
            if result.milliseconds is not None and result.peer.is_tf32 == tf32
        ]
        milliseconds, name, error = min(
            timed, default=(None, "skipped" if self.unsupported_feature else "-", None)
        )
        return name, milliseconds, error

    @property
    def speedup(self) -> float | None:
        ours, (_, theirs, _) = figure(self.ours["ms"]), self.best()
        return None if ours is None or theirs is None else theirs / ours

    def lines(self, verbose: bool, on_h200: bool) -> list[str]:
        ours = self.ours
        if ours["status"] != "ok":
            return [f"{ours['name']:<20}{ours['status']:>11}  {ours['note']}"]
        peer, milliseconds, _ = self.best()
        notes = (
            [f"no peer runs a row with {self.unsupported_feature}"]
            if self.unsupported_feature
            else []
        )
        for result in self.results:
            if result.failure:
                notes.append(f"{label(result)} does not count: {result.failure}")
            elif verbose or result.peer.is_tf32:
                notes.append(
                    f"{label(result):<28}{show(result.milliseconds, '.4f'):>10} ms, "
                    f"error {show(result.error, '.1e')}"
                )
        if on_h200 and self.target.specialist_h200_ms:
            notes.append(
                f"{self.target.specialist} took {self.target.specialist_h200_ms} ms, as recorded"
            )
        summary = (
            f"{ours['name']:<20}{float(ours['ms']):>11.4f}{show(figure(ours['error']), '.1e'):>9}  "
            f"{peer:<22}{show(milliseconds, '.4f'):>9}{show(self.speedup, '.2f', 'x'):>10}"
            f"{show(self.target.speedup, 'g', 'x'):>8}  {ours['candidate']}"
        )
        return [summary, *("    " + note for note in notes)]

    def cells(self, on_h200: bool) -> dict[str, str]:
        peer, milliseconds, error = self.best()
        specialist_ms = self.target.specialist_h200_ms if on_h200 else None
        return {
            "name": self.ours["name"],
            "group": self.target.group,
            **{key: self.ours[key] for key in ("status", "candidate", "ms", "error")},
            "gb_per_s": self.ours.get("gb_per_s", "-"),
            "best_peer": peer,
            "peer_ms": show(milliseconds, ".5g"),
            "peer_error": show(error, ".2e"),
            "speedup": show(self.speedup, ".3f"),
            "specialist": self.target.specialist if specialist_ms else "-",
            "specialist_ms": show(specialist_ms, "g"),
            "tf32_peer_ms": show(self.best(tf32=True)[1], ".5g"),
            "every_peer_ms": " ".join(
                f"{label(result)}={show(result.milliseconds, '.5g')}" for result in self.results
            )
            or "-",
        }


def closing_lines(board: Board) -> list[str]:
    lines = ["", "Geometric mean of the speed-ups"]
    for mean in board.means():
        line = f"  {mean.group:<8}{show(mean.speedup, '.2f', 'x'):>8}"
        lines.append(f"{line} over {mean.compared} of {mean.rows} rows")
    return lines
