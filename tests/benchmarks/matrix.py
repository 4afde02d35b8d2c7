"""Everything that users can call, beside its fastest peer of equal quality, from the worst ratio to the best.

python tests/benchmarks/matrix.py [small] [medium] [large] [jobs] [growth] [--only REGEX] [--every-form] [--seed N]
"""

import argparse
import re
import sys
import warnings
from collections import Counter

from calls import call_cells
from growth import growth_lines
from harness import print_machine
from jobs import job_cells

PARTS = ["small", "medium", "large", "jobs", "growth"]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=PARTS, help=", ".join(PARTS))
    parser.add_argument("--only", default="", help="matched against 'WORK TABLE FORM', as in 'PCA.*wide.*pandas'")
    parser.add_argument("--every-form", action="store_true", help="on medium and large tables too; takes hours")
    parser.add_argument("--seed", type=int, default=0, help="of the generated tables, and of which forms they take")
    options, cells = parser.parse_args(), []
    wanted = re.compile(options.only).search
    warnings.simplefilter("ignore")
    print_machine()
    for part in options.parts:
        if part == "growth":
            print(*growth_lines(wanted, options.seed), sep="\n", flush=True)
            continue
        found = (
            job_cells(wanted, options.seed)
            if part == "jobs"
            else call_cells(part, wanted, options.every_form, options.seed)
        )
        for cell in found:
            print(cell, file=sys.stderr, flush=True)
            cells.append(cell)
    print(*sorted(cells, key=lambda cell: cell.ratio), sep="\n")
    for size in dict.fromkeys(cell.size for cell in cells):
        verdicts = Counter(cell.verdict for cell in cells if cell.size == size)
        print(f"{size}: {', '.join(f'{count} {verdict}' for verdict, count in verdicts.most_common())}")
