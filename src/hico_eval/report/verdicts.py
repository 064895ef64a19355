"""Which store to pick for each use, and whether its lead is more than chance."""

from dataclasses import dataclass

from hico_eval.report.findings import Entrant, Findings

USES = {
    "retrieval": ("search", "map", "retrieval mAP"),
    "linear": ("classification", "top1", "linear probe top-1"),
    "localize": ("localization", "auc", "proposal AUC"),
}


@dataclass(frozen=True)
class Lead:
    """How far the best store is ahead of another."""

    over: Entrant
    points: float
    interval: tuple[float, float]

    @property
    def is_real(self) -> bool:
        return self.interval[0] > 0


@dataclass(frozen=True)
class Verdict:
    use: str
    measure: str
    best: Entrant
    score: float
    interval: tuple[float, float]
    leads: list[Lead]
    """The closest first."""

    @property
    def contenders(self) -> list[Entrant]:
        """The best, and those that it does not clearly beat."""
        return [self.best, *(lead.over for lead in self.leads if not lead.is_real)]


def judge(findings: Findings) -> list[Verdict]:
    verdicts = []
    for protocol, (use, score, measure) in USES.items():
        if findings.has(protocol):
            best, *others = sorted(findings.entrants, key=lambda entrant: -entrant.results[protocol].scores[score])
            result = best.results[protocol]
            gaps = [(other, result - other.results[protocol]) for other in others]
            leads = [Lead(other, gap.scores[score], gap.intervals[score]) for other, gap in gaps]
            verdicts.append(Verdict(use, measure, best, result.scores[score], result.intervals[score], leads))
    return verdicts


def headline(findings: Findings, verdicts: list[Verdict]) -> str:
    if len(findings.entrants) == 1:
        return f"How good {findings.entrants[0].name} is"
    if not verdicts:
        return "No labels, so no winner"
    fit = [entrant for entrant in findings.entrants if all(entrant in verdict.contenders for verdict in verdicts)]
    if len(fit) == 1:
        return f"Pick {fit[0].name}"
    if not fit:
        return "It depends on the use"
    tied = f"No clear winner between {', '.join(entrant.name for entrant in fit[:-1])} and {fit[-1].name}"
    rates = sorted(((entrant.videos_per_s or 0, entrant.name) for entrant in fit), reverse=True)
    faster = rates[1][0] and rates[0][0] >= 1.5 * rates[1][0]
    return f"{tied}; {rates[0][1]} was extracted {rates[0][0] / rates[1][0]:.1f} times as fast" if faster else tied
