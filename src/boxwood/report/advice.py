"""What is most worth doing next. Each step follows from one figure of the report."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from boxwood.evaluation.diagnosis import Diagnosis
from boxwood.evaluation.mistakes import Kind
from boxwood.report.subject import Subject
from boxwood.report.sweep import Sweep
from boxwood.report.wording import command_line, counted, percent, points

STEPS = 3
FEW_EPOCHS = 10
FEWEST_TO_COMPARE = 10  # objects of one size
# Steps rank by the score at stake. These are the shares that count of gaps which no step closes.
DOUBT, TIGHTNESS, TRADE = 0.4, 0.1, 0.1


@dataclass(frozen=True)
class Step:
    stake: float  # as a fraction of AP
    title: str
    figure: str
    caption: str  # reads on from the figure
    text: str
    command: str = ""
    kind: Kind | None = None  # the filters under which the pictures show it
    label: int | None = None


def next_steps(subject: Subject, diagnosis: Diagnosis, sweep: Sweep) -> list[Step]:
    steps = [
        *_fair_test(subject, diagnosis),
        *_more_time(subject),
        *_mistakes(subject, diagnosis),
        *_weakest_class(subject, diagnosis),
        *_smaller_objects(diagnosis),
        _more_to_score(diagnosis),
        _threshold(sweep),
    ]
    steps = sorted((step for step in steps if step.stake > 0), key=lambda step: -step.stake)
    return [*steps, _next_round(subject, diagnosis)][:STEPS]


def _fair_test(subject: Subject, diagnosis: Diagnosis) -> Iterator[Step]:
    pictures, leaks = diagnosis.scores.images, subject.leaks_among(diagnosis.samples)
    seen = max(subject.learnt, leaks)
    yield Step(
        seen / pictures,
        "Score on pictures that are new to it",
        f"{seen:,} of {pictures:,}",
        "pictures have a near-copy in training" if leaks > subject.learnt else "pictures were learnt",
        "Keep each picture's copies, and each video's frames, in one split, and keep that out of training.",
        command_line("check", subject.data) if leaks else "",
    )


def _more_time(subject: Subject) -> Iterator[Step]:
    if not (training := subject.training):
        return
    if training.pictures < training.offered:
        figure, caption = f"{training.pictures:,} of {training.offered:,}", "pictures were learnt"
    elif training.epochs < FEW_EPOCHS:
        figure, caption = f"{training.epochs:g}", "epochs of training"
    else:
        return
    minutes = max(2, math.ceil(4 * sum(training.seconds.values()) / 60))
    text = "The run was too short to show what this data can teach. Do this before you change any labels."
    command = command_line("train", subject.data, "--time", f"{minutes}m")
    yield Step(math.inf, "Train for longer", figure, caption, text, command)


def _mistakes(subject: Subject, diagnosis: Diagnosis) -> Iterator[Step]:
    scores, classes = diagnosis.scores, list(diagnosis.scores.per_class)
    suspects = command_line("check", subject.data, "--suspects")

    def step(kind: Kind, title: str, cause: str, cure: str, command: str = "", example: str = "") -> Step:
        counts, cost = diagnosis.counts[:, kind], diagnosis.costs[kind]
        if not example and counts.any() and len(classes) > 1:
            example = (
                f"At the threshold, {classes[counts.argmax()]} has {counts.max():,} of {counts.sum():,}. "
            )
        caption = f"points of AP50 go to {cause}"
        return Step(
            cost, title, points(cost), caption, example + cure, command, kind if counts.any() else None
        )

    yield step(
        Kind.MISSED,
        "Label more of what it misses",
        "objects that it never finds",
        "See what they have in common, and add pictures like them.",
        _labelling(subject),
    )
    mixed = diagnosis.mistakes.confusion(diagnosis.threshold)[:-1, :-1] * (
        1 - np.eye(len(classes), dtype=int)
    )
    true, taken_for = divmod(int(mixed.argmax()), len(classes))
    yield step(
        Kind.WRONG_CLASS,
        "Check the classes that it mixes up",
        "good boxes with the wrong name",
        "Mend any wrong labels, then add pictures that tell the classes apart.",
        suspects,
        f"It takes {classes[true]} for {classes[taken_for]} {counted(mixed.max(), 'time')}. "
        * bool(mixed.any()),
    )
    yield step(
        Kind.BACKGROUND,
        "Look for objects without a label",
        "boxes where nothing is labelled",
        "Label those that are real. For the others, add pictures of what fools it.",
        suspects,
    )
    yield step(
        Kind.DUPLICATE,
        "Look at the objects boxed twice",
        "second boxes on one object",
        "Where objects touch, check that each has a label of its own.",
    )
    cure = "Check that the labels hug their objects by one rule, then train longer or with a larger --size."
    loose = step(Kind.LOOSE_BOX, "Tighten the boxes", "boxes that fit badly", cure)
    gap = scores.ap50 - scores.ap
    caption = "points lie between AP50 and AP, which asks for a closer fit"
    yield max(
        loose, Step(TIGHTNESS * gap, loose.title, points(gap), caption, cure), key=lambda one: one.stake
    )


def _weakest_class(subject: Subject, diagnosis: Diagnosis) -> Iterator[Step]:
    per_class = diagnosis.scores.per_class
    aps = {name: each.ap for name, each in per_class.items() if each.ap is not None}
    name = min(aps, key=aps.__getitem__)
    if others := [ap for other, ap in aps.items() if other != name]:
        stake = (fmean(others) - aps[name]) / len(aps)
        yield Step(
            stake,
            f"Label more of {name}",
            points(aps[name]),
            f"is its AP, against {points(fmean(others))} for the other classes",
            f"That rests on {counted(per_class[name].objects, 'object')}. Drawing level would add "
            f"{points(stake)} to the score.",
            _labelling(subject),
            label=list(per_class).index(name),
        )


def _smaller_objects(diagnosis: Diagnosis) -> Iterator[Step]:
    scores, objects = diagnosis.scores, diagnosis.objects_by_size()
    aps = {size: ap or 0 for size, ap in scores.per_size.items() if objects[size] >= FEWEST_TO_COMPARE}
    if len(aps) > 1:
        small, *_, large = aps
        share = objects[small] / scores.objects
        yield Step(
            share * (aps[large] - aps[small]),
            "Give small objects more pixels",
            points(aps[small]),
            f"is the AP on {small} objects, against {points(aps[large])} on {large} ones",
            f"They are {percent(share)} of all objects. Train with a larger --size, and more time for it.",
        )


def _more_to_score(diagnosis: Diagnosis) -> Step:
    title, pictures = "Score on more pictures", diagnosis.scores.images
    if diagnosis.intervals.ap is None:
        text = "Put 30 or more labelled pictures in a folder called valid, and keep them out of training."
        return Step(1, title, f"{pictures:,}", "scored, too few to judge by", text)
    low, high = diagnosis.intervals.ap
    text = f"A smaller change may be chance. About {4 * pictures:,} pictures would halve that."
    return Step(
        DOUBT * (high - low) / 2, title, f"±{points((high - low) / 2)}", "points of doubt in AP", text
    )


def _threshold(sweep: Sweep) -> Step:
    """The threshold with the best F2, which counts recall twice."""
    now, lower = sweep.chosen, int(sweep.f_score(2).argmax())
    return Step(
        TRADE * (sweep.recall[lower] - sweep.recall[now]),
        "Lower the threshold if misses matter most",
        percent(sweep.recall[now]),
        f"of the objects are found at {sweep.cuts[now]:g}",
        f"With --threshold {sweep.cuts[lower]:g} it finds {percent(sweep.recall[lower])}, and "
        f"{percent(sweep.precision[lower])} of its boxes are right.",
    )


def _next_round(subject: Subject, diagnosis: Diagnosis) -> Step:
    wrong = int(diagnosis.counts[:, : Kind.RIGHT].sum())
    caption = f"{'mistake' if wrong == 1 else 'mistakes'} among {counted(diagnosis.scores.objects, 'object')}"
    text = "Let it label pictures from another day or place, and correct what it gets wrong."
    return Step(0, "Try it on harder pictures", f"{wrong:,}", caption, text, _labelling(subject))


def _labelling(subject: Subject) -> str:
    if subject.model is None:
        return ""
    return command_line(
        "predict", "--model", subject.model, "NEW_PICTURES", "--out", "drafts", "--labels", "coco"
    )
