"""What a reader must know about how a report's figures came about."""

import math

from boxwood.data.checks import counted
from boxwood.data.roles import role_of
from boxwood.evaluation.diagnosis import Diagnosis
from boxwood.evaluation.intervals import FEWEST_PICTURES
from boxwood.evaluation.threshold import FEWEST_FOUND, LOWEST_F1, best_threshold
from boxwood.report.subject import Subject
from boxwood.report.wording import percent

FEW_PICTURES = 30


def warnings(subject: Subject, diagnosis: Diagnosis) -> list[str]:
    """Reasons not to trust the score."""
    said, pictures = [], diagnosis.scores.images
    if subject.learnt:
        said.append(f"The model has learnt {subject.learnt:,} of these pictures, so the score flatters it.")
    if leaks := subject.leaks_among(diagnosis.samples):
        said.append(f"The score may flatter: training holds a near-copy of {leaks:,} of these pictures.")
    if diagnosis.intervals.ap is None:
        said.append(
            f"Fewer than {FEWEST_PICTURES} pictures hold an object. That is too few for an interval, and the "
            "score says little."
        )
    elif pictures < FEW_PICTURES:
        said.append(f"Only {pictures} pictures were scored, so every figure here is rough.")
    return said


def notes(subject: Subject, diagnosis: Diagnosis) -> list[str]:
    said, scores = [], diagnosis.scores
    if training := subject.training:
        if scores.images < training.validation_pictures:
            said.append(
                f"Of {training.validation_pictures:,} validation pictures, {scores.images:,} were scored: "
                "time ran out, or an earlier model had learnt the others."
            )
        if training.learnt_afterwards:
            said.append(
                "These pictures were held out of training, scored, and then learnt too. The figures describe "
                "the model just before that, and the saved model cannot be tested on them."
            )
    said.append(_of_threshold(subject, diagnosis))
    if absent := sum(not each.objects for each in scores.per_class.values()):
        said.append(f"The score leaves out {counted(absent, 'class', 'es')} with no object here.")
    return said


def _of_threshold(subject: Subject, diagnosis: Diagnosis) -> str:
    threshold = f"The threshold, {diagnosis.threshold:g},"
    if subject.model and not subject.training:
        doubt = " It may have been chosen on these very pictures." if role_of(subject.split) == "val" else ""
        return f"{threshold} is the one saved with the model.{doubt}"
    truths = [sample.truth for sample in diagnosis.samples]
    if not math.isnan(best_threshold(truths, diagnosis.found, default=math.nan)):
        return (
            f"{threshold} was chosen on these same pictures for the best F1, so precision and recall may be "
            "a little lower on new ones. AP does not depend on it."
        )
    return (
        f"{threshold} could not be chosen on these pictures: that takes {FEWEST_FOUND} objects found, "
        f"at an F1 of {percent(LOWEST_F1)} or more."
    )
