"""Totals the tests in Meson's testlog.json, and repeats the failures.

Meson counts programs, and each program holds many Criterion or pytest tests. Criterion names the
skipped ones only with CRITERION_VERBOSITY_LEVEL=1.
"""

import json
import re
import sys
from collections import Counter
from pathlib import Path

TOTALS = re.compile(r"Synthesis: Tested: \d+ \| Passing: (\d+) \| Failing: (\d+)")
SKIP = re.compile(r"^\[SKIP\] (?!.*: Test is disabled$)", re.MULTILINE)  # not those filtered out
FAILURE = re.compile(r"^(?:\[(?:FAIL|----)\] (?!Criterion v)|FAILED |ERROR ).*", re.MULTILINE)
PYTEST_TOTALS = re.compile(r"^((?:\d+ \w+(?:, )?)+) in [\d.]+s", re.MULTILINE)
PYTEST_OUTCOMES = {"passed": "passed", "skipped": "skipped", "xfailed": "skipped"}
PYTEST_OUTCOMES |= {"failed": "failed", "error": "failed", "errors": "failed"}


def count(result: str, output: str) -> Counter[str]:
    outcome = {"OK": "passed", "SKIP": "skipped"}.get(result, "failed")
    counts: Counter[str] = Counter()
    if totals := TOTALS.findall(output):
        passed, failed = map(int, totals[-1])
        counts.update(passed=passed, failed=failed, skipped=len(SKIP.findall(output)))
    elif totals := PYTEST_TOTALS.findall(output):
        for number, word in re.findall(r"(\d+) (\w+)", totals[-1]):
            if word in PYTEST_OUTCOMES:
                counts[PYTEST_OUTCOMES[word]] += int(number)
    # A program can end badly with no failed test to show for it, or use neither of them.
    counts[outcome] = max(counts[outcome], 1)
    return counts


def main(log: Path) -> None:
    counts: Counter[str] = Counter()
    for program in map(json.loads, log.read_text().splitlines()):
        output = program.get("stdout", "") + program.get("stderr", "")
        counts += count(program["result"], output)
        if program["result"] not in ("OK", "SKIP"):
            print(f"{program['name']}: {program['result']}", *FAILURE.findall(output), sep="\n")
    print(", ".join(f"{counts[name]} {name}" for name in ("passed", "failed", "skipped")))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
