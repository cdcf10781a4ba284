"""Coverage-guided fuzzers for what reads other programs' bytes: `files`, `errors` and `streams`.

    python3 scripts/run.py python -m pip install atheris
    python3 scripts/run.py python -m fuzz.files -max_total_time=180

Failures go to `.cache/fuzz/`; pass one's path to run it again.
"""
