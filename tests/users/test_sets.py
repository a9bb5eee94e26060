"""A set of results answers the spellings that one result does."""

import foldwise as fw


def test_the_predictions_of_a_set_can_be_summarized():
    folds = fw.vfold_cv(fw.datasets.mtcars(), v=2, repeats=2)
    workflows = fw.workflow_set(preproc={"wt": "mpg ~ wt"}, models={"lm": fw.linear_reg()})
    results = fw.workflow_map(workflows, resamples=folds, workers=1)
    alone = fw.fit_resamples(fw.workflow("mpg ~ wt", fw.linear_reg()), folds)
    got, expected = (fw.collect_predictions(x, summarize=True) for x in (results, alone))
    assert got[".pred"].equals(expected[".pred"])
