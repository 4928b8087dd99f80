"""The model behind ``hierfast train`` and ``hierfast predict``.

Each *source* of data about proteins gives a *finding*: similar reference proteins, term
probabilities, or both. In each aspect, a *stacker* turns all findings into one probability
for each term that any of them suggests.
"""
