"""An operator's pattern means what it does to Python's `re`, and cannot hang a run."""

import re
import warnings

import pytest

from fabric.errors import InputError
from fabric.model import patterns


@pytest.mark.parametrize("pattern", [r"(?!no )\w+ .*", r"(\w+) \1", "ab{e}", "[[:alpha:]]+", r"(?i)AB\{1\}", "ab{,2}"])
def test_a_pattern_matches_what_it_does_in_re(pattern):
    with warnings.catch_warnings(action="ignore"):
        for text in ("ab", "ab ab", "no ab", "ab{e}", "ax", "a]", "ab{1}", "abb"):
            assert patterns.matches(pattern, text) == bool(re.fullmatch(pattern, text))


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [(r"(.*)(.*)(.*)(.*)(.*)\1\2\3\4\5[bc]", "takes more than"), ("((a{999}){999}){999}", "repeats")],
)
def test_a_pattern_that_would_not_end_is_bad_input(monkeypatch, pattern, cause):
    monkeypatch.setattr(patterns, "SECONDS", 0.02)

    with pytest.raises(InputError, match=cause):
        patterns.matches(pattern, "a" * 200 + ".")
