"""Chains of visits from findings with given sizes, linked as the API and the panels link them."""

from dataclasses import dataclass, replace

import msgspec

from lesioncad.follow_up.changes import Prior
from lesioncad.follow_up.history import History
from lesioncad.follow_up.inheritance import update_inherited
from lesioncad.liver import linking as liver_linking
from lesioncad.liver.advice import compute_liver_advice
from lesioncad.liver.findings import LiverFindings
from lesioncad.liver.review import LiverReview
from lesioncad.lung import linking as lung_linking
from lesioncad.lung.advice.exam import compute_chest_advice
from lesioncad.lung.review import ChestReview
from lesioncad.report.chest.impression import format_chest_impression
from lesioncad.report.liver.impression import format_liver_impression
from Testing.helpers.findings import make_alignment


@dataclass
class ReadVisit:
    findings: object
    review: object
    advice: object
    impression: str


def read_visit(findings, previous=None, alignment=None, **inputs):
    """Read `findings` after the visit `previous`. `inputs` are the reader's, by lifelong label; it is confirmed."""
    if isinstance(findings, LiverFindings):
        linking, review, compute_advice, format_impression = (
            liver_linking,
            LiverReview(),
            compute_liver_advice,
            format_liver_impression,
        )
    else:
        linking, review, compute_advice, format_impression = (
            lung_linking,
            ChestReview(),
            compute_chest_advice,
            format_chest_impression,
        )
    prior = None
    if previous:
        history = msgspec.json.decode(msgspec.json.encode(previous.advice.history), type=History)
        prior = Prior(previous.findings, alignment or make_alignment(), previous.review, history)
    review, _ = update_inherited(review, review, linking.build_inherited_review(findings, review, prior))
    if prior:
        mapping = linking.compute_label_mapping(findings, review, prior)
        findings, review = linking.relabel_findings(findings, mapping), linking.relabel_review(review, mapping)
    for name in inputs.keys() & {"nodules", "lesions"}:
        inputs[name] = getattr(review, name) | inputs[name]
    review = replace(review, **{"confirmed": True} | inputs)
    advice = compute_advice(findings, review, prior)
    return ReadVisit(findings, review, advice, format_impression(findings, review, advice))


def read_visits(findings_sequence, **first_inputs):
    """Read each visit after the previous one. Only the first has inputs."""
    visits = [read_visit(findings_sequence[0], **first_inputs)]
    for findings in findings_sequence[1:]:
        visits.append(read_visit(findings, visits[-1]))
    return visits
