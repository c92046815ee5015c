"""What is most worth doing next. Each step follows from one figure of the report."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from boxwood.data.checks import counted
from boxwood.evaluation.diagnosis import Diagnosis
from boxwood.evaluation.mistakes import Kind
from boxwood.report.subject import Subject
from boxwood.report.sweep import Sweep
from boxwood.report.wording import command_line, percent, points

STEPS = 3
TOO_FEW_EPOCHS, MANY_EPOCHS = 3, 20
FEWEST_TO_COMPARE = 10  # objects of one size
FEWEST_TO_NAME = 5  # mistakes of one class
# Steps rank by the score at stake. A mistake's cost counts in full. These gaps count in part, as a matter of
# judgement, since no step closes them.
UNEVENNESS = 0.5  # between classes, or between sizes
DOUBT = 0.3  # half the interval's width
MORE_TIME = 0.3  # what AP50 lacks, in a run of under MANY_EPOCHS
TIGHTNESS = 0.1  # from AP up to AP50
TRADE = 0.1  # recall that is bought with precision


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
        *_more_time(subject, diagnosis),
        *_mistakes(subject, diagnosis),
        *_weakest_class(subject, diagnosis),
        *_smaller_objects(diagnosis),
        _more_to_score(diagnosis),
        _threshold(sweep),
    ]
    steps = sorted((step for step in steps if step.stake > 1e-6), key=lambda step: -step.stake)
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
        command_line("check", subject.data, *subject.reading) if leaks else "",
    )


def _more_time(subject: Subject, diagnosis: Diagnosis) -> Iterator[Step]:
    """`auto` spends time on a larger input as well as on epochs, so few epochs alone prove little."""
    if not (training := subject.training):
        return
    stake = math.inf
    text = "The run was too short to show what this data can teach. Do this before you change any labels."
    if training.pictures < training.offered:
        figure, caption = f"{training.pictures:,} of {training.offered:,}", "pictures were learnt"
    elif training.epochs < TOO_FEW_EPOCHS:
        figure, caption = f"{training.epochs:g}", "epochs of training"
    elif training.epochs < MANY_EPOCHS:
        ap50 = diagnosis.scores.ap50
        stake, figure = MORE_TIME * (1 - ap50), points(ap50)
        caption = f"is the AP50 after {training.epochs:g} epochs"
        text = (
            "More time often raises the score, and takes no work of yours. Keep the better of the two runs."
        )
    else:
        return
    minutes = max(2, math.ceil(4 * sum(training.seconds.values()) / 60))
    command = command_line(
        "train", subject.data, *subject.reading, *training.options, "--time", f"{minutes}m"
    )
    yield Step(stake, "Train for longer", figure, caption, text, command)


def _mistakes(subject: Subject, diagnosis: Diagnosis) -> Iterator[Step]:
    def step(kind: Kind, title: str, cause: str, cure: str, command: str = "") -> Step:
        cost, shown = diagnosis.costs[kind], kind if diagnosis.counts[:, kind].any() else None
        text = f"{_commonest(kind, diagnosis)} {cure}".strip()
        return Step(cost, title, points(cost), f"points of AP50 go to {cause}", text, command, shown)

    suspects = command_line("check", subject.data, *subject.reading, "--suspects")
    yield step(
        Kind.MISSED,
        "Label more of what it misses",
        "objects that it never finds",
        "See what they have in common, and add pictures like them.",
        _labelling(subject),
    )
    yield step(
        Kind.WRONG_CLASS,
        "Check the classes that it mixes up",
        "good boxes with the wrong name",
        "Mend any wrong labels, then add pictures that tell the classes apart.",
        suspects,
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
    cure = "Check that all labels hug their objects by one rule, then train for longer or at a larger size."
    loose = step(Kind.LOOSE_BOX, "Tighten the boxes", "boxes that fit badly", cure)
    gap = diagnosis.scores.ap50 - diagnosis.scores.ap
    caption = "points lie between AP50 and AP, which asks for a closer fit"
    yield (
        loose
        if loose.stake >= TIGHTNESS * gap
        else Step(TIGHTNESS * gap, loose.title, points(gap), caption, cure)
    )


def _commonest(kind: Kind, diagnosis: Diagnosis) -> str:
    """Which class makes that mistake most, if that says anything."""
    classes, counts = list(diagnosis.scores.per_class), diagnosis.counts[:, kind]
    mixed = diagnosis.mistakes.confusion(diagnosis.threshold)[:-1, :-1]
    np.fill_diagonal(mixed, 0)
    if kind == Kind.WRONG_CLASS and mixed.max() > 1:
        true, taken_for = divmod(int(mixed.argmax()), len(classes))
        return f"It takes “{classes[true]}” for “{classes[taken_for]}” {mixed.max():,} times."
    if len(classes) == 1 or counts.max() < FEWEST_TO_NAME:
        return ""
    return f"Of the {counts.sum():,} at the threshold, {counts.max():,} are “{classes[counts.argmax()]}”."


def _weakest_class(subject: Subject, diagnosis: Diagnosis) -> Iterator[Step]:
    per_class = diagnosis.scores.per_class
    aps = {name: each.ap for name, each in per_class.items() if each.ap is not None}
    name = min(aps, key=aps.__getitem__)
    if others := [ap for other, ap in aps.items() if other != name]:
        gain = (fmean(others) - aps[name]) / len(aps)
        yield Step(
            UNEVENNESS * gain,
            f"Label more of “{name}”",
            points(aps[name]),
            f"is its AP, against {points(fmean(others))} for the other classes",
            f"That rests on {counted(per_class[name].objects, 'object')}. Catching up would add "
            f"{points(gain)} points to the score.",
            _labelling(subject),
            label=list(per_class).index(name),
        )


def _smaller_objects(diagnosis: Diagnosis) -> Iterator[Step]:
    scores, objects = diagnosis.scores, diagnosis.objects_by_size()
    aps = {size: ap or 0 for size, ap in scores.per_size.items() if objects[size] >= FEWEST_TO_COMPARE}
    if len(aps) > 1:
        *smaller, largest = aps
        gaps = {size: objects[size] / scores.objects * (aps[largest] - aps[size]) for size in smaller}
        size = max(gaps, key=gaps.__getitem__)
        yield Step(
            UNEVENNESS * sum(gaps.values()),
            "Give smaller objects more pixels",
            points(aps[size]),
            f"is the AP on {size} objects, against {points(aps[largest])} on {largest} ones",
            f"They are {percent(objects[size] / scores.objects)} of all objects. Train with a larger --size, "
            "and give it more time to match.",
        )


def _more_to_score(diagnosis: Diagnosis) -> Step:
    title, pictures = "Score on more pictures", diagnosis.scores.images
    if diagnosis.intervals.ap is None:
        text = "Put 30 or more labelled pictures in a folder called valid, and keep them out of training."
        return Step(1, title, f"{pictures:,}", "in the scored split, too few to judge by", text)
    low, high = diagnosis.intervals.ap
    text = f"Other pictures could move the score that far. Scoring about {4 * pictures:,} would halve it."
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
        f"At {sweep.cuts[lower]:g} it finds {percent(sweep.recall[lower])}, and "
        f"{percent(sweep.precision[lower])} of its boxes are right.",
    )


def _next_round(subject: Subject, diagnosis: Diagnosis) -> Step:
    wrong = int(diagnosis.counts[:, : Kind.RIGHT].sum())
    caption = f"{'mistake' if wrong == 1 else 'mistakes'} among {counted(diagnosis.scores.objects, 'object')}"
    text = "Let it label pictures from another day or place, and correct what it gets wrong."
    return Step(0, "Label the next round", f"{wrong:,}", caption, text, _labelling(subject))


def _labelling(subject: Subject) -> str:
    if subject.model is None:
        return ""
    return command_line(
        "predict", "--model", subject.model, "NEW_PICTURES", "--out", "drafts", "--labels", "coco"
    )
