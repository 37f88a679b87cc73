"""Models from the textbooks of several fields, in those fields' units, with their known answers.

No case has a numerical setting. `test_textbook.py` holds each command to its stated accuracy.
"""
