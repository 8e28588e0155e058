"""Fit the presets wang2006, zhu2003 and contour to a sample of real hums, and write their files.

Run it as `python -m tools.tune_presets`. bench/presets.py tests them on the other hums.
"""

from dataclasses import replace

import numpy as np

import gemdb
from bench.hum_data import NAMES, catalogue, tuning_split
from gemdb.lab.cases import CandidateTable, Case, collect
from gemdb.lab.evaluation import DEPTH
from gemdb.lab.fitting import fit_pipeline
from gemdb.lab.ranking import fit_confidence
from gemdb.matching.files import PRESET_FOLDER

LOSS = 0.01  # For each limit. A whole hum matches a phrase loosely, so safer ones prune nothing.

CREDIT = """\
/ Fitted by tools/tune_presets.py to hums of MIR-QBSH (Jyh-Shing Roger Jang) and IOACAS
/ (Institute of Acoustics, Chinese Academy of Sciences).
"""

# Limits, weights and points are placeholders. Each rank's measure is the best of those tried.
TEMPLATES = {
    "wang2006": """\
/ Wang's chain on a hum's notes: statistical filters, a boosted filter, LDTW, then the verifiers.
stage,statistical filters
in,no_len_ratio,-0.5,0.5
in,no_stddev_ratio,-0.5,0.5
in,no_maxVSmin_ratio,-0.5,0.5
in,no_deavg_sig_ratio,-0.5,0.5
le,no_uni128_env5percent_paa8,1.5
in,no_MArank,-4,4
le,no_ldtw_no5,4
stage,boosted filter
boost{1,1,1
in,no_len,-1,2
in,no_stddev,-1,1
in,no_zcr,-3,3
}
stage,ldtw on notes
rank,no_ldtwabs15,300
stage,verifier
score{
no_ldtwabs15,0:0,100:-10
no_align_cost,0:0,10:-100
no_align_local,0:0,10:-1
du_align_rhythm,0:0,10:-100
no_len_ratio,0:0,1:0
}
""",
    "zhu2003": """\
/ Zhu and Shasha's method: LDTW alone on the pitch series. The index finds the nearest phrases,
/ and a wider warping with absolute cost orders them.
candidates,phrases,2000
rank,ts_ldtwabs20,10
""",
    "contour": """\
/ The baseline: edit distance between strings of up, down and same. A sung step below 0.7
/ semitones counts as the same note.
rank,no_uds0.7_edit,10
""",
}


def with_confidence(pipeline: gemdb.Pipeline, cases: list[Case]) -> gemdb.Pipeline:
    outcomes = [pipeline.run(case.candidates, k=DEPTH) for case in cases]
    left = [case._replace(candidates=o.candidates) for case, o in zip(cases, outcomes, strict=True)]
    table = CandidateTable.of(left, ())
    scores = np.concatenate([outcome.scores for outcome in outcomes])
    return replace(pipeline, confidence=fit_confidence(scores, table, cases[0].songs))


def main() -> None:
    templates = {name: gemdb.parse_pipeline(text) for name, text in TEMPLATES.items()}
    cases: dict[str, list[Case]] = {name: [] for name in templates}
    for corpus in NAMES:
        sample, _ = tuning_split(corpus)
        with catalogue([corpus]) as database:
            for name, template in templates.items():
                cases[name] += collect(database, sample, template, template.measures)
    for name, pipeline in templates.items():
        if pipeline.ranker is not None:
            pipeline = fit_pipeline(cases[name], pipeline, loss=LOSS)
        comments = [line for line in TEMPLATES[name].splitlines(True) if line.startswith("/")]
        text = "".join([*comments, CREDIT, str(with_confidence(pipeline, cases[name]))])
        (PRESET_FOLDER / f"{name}.txt").write_text(text, encoding="utf-8")
        print(text)


if __name__ == "__main__":
    main()
