"""The names of the files and folders in a model version's folder."""

CARD = "model.json"
# The aggregates that the model's report is written from.
EVIDENCE = "evidence.json"
# The recipe, the models and their calibrators.
SCORER = "scorer"
SCORER_INDEX = f"{SCORER}/estimator.json"
# The rule files as they were in training.
RULES = "rules"
CHECKSUMS = "checksums.json"
