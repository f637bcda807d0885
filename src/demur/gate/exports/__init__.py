"""Assessments in other tools' formats."""
