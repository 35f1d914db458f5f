"""The default networks on tables, beside boosting, CatBoost, the paper and random nodes.

    python -m benchmarks.models.tables [real] [paper] [rows] [bytes] [--validation]

It needs the extra bench-tables, and runs on one thread. Each part's module has its method.
"""

import argparse

from threadpoolctl import threadpool_limits

from benchmarks.common import processor
from benchmarks.models import network_calls, paper_sets, real_tables


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="part")
    parser.add_argument("--validation", action="store_true", help="for the part real")
    options = parser.parse_args()
    parts = {
        "real": lambda: real_tables.report(options.validation),
        "paper": paper_sets.report,
        "rows": network_calls.report_rows,
        "bytes": network_calls.report_bytes,
    }
    if unknown := set(options.parts) - parts.keys():
        parser.error(f"there is no part {unknown.pop()!r}")
    print(processor())
    with threadpool_limits(1):
        for name in options.parts or parts:
            parts[name]()


if __name__ == "__main__":
    main()
