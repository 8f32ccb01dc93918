"""Compare the verifier with plain enumeration on random kernels."""

import gc
import time
from collections import Counter, defaultdict
from pathlib import Path

import click

from tests.verify.random.cache import remembering
from tests.verify.random.comparison import compare, shrink
from tests.verify.random.generator import generate
from tests.verify.random.spelling import Spelling

OUTCOMES = ("verified", "argued", "fault", "unknown", "too large", "wrong")
TOTALS_EVERY = 500


@click.command(help=__doc__)
@click.option("--seed", default=0, show_default=True, help="The first seed.")
@click.option("--count", default=20_000, show_default=True, help="How many. A single kernel is also printed.")
@click.option("--pattern", multiple=True, help="Skip the seeds of other patterns.")
@click.option(
    "--shrink", "most", default=1, show_default=True, help="How many to shrink of each kind and pattern."
)
@click.option("--out", default="build/random-kernels", show_default=True, type=click.Path(path_type=Path))
def main(seed, count, pattern, most, out):
    outcomes, kinds = defaultdict(Counter), Counter()
    oracle = remembering(out / "oracle")
    for number in range(seed, seed + count):
        kernel = generate(number)
        if pattern and kernel.pattern not in pattern:
            continue
        outcome, disagreement, is_argued = compare(kernel, oracle)
        outcomes[kernel.pattern]["argued" if is_argued else outcome] += 1
        if (totals := sum(outcomes.values(), Counter())).total() % TOTALS_EVERY == 0:
            click.echo(f"to seed {number}: {', '.join(f'{totals[name]} {name}' for name in OUTCOMES)}")
        if count == 1:
            show(kernel, out / f"{number}.ptx", disagreement or outcome)
        if disagreement:
            click.echo(f"seed {number} ({kernel.pattern}): {disagreement}")
            kinds[kernel.pattern, disagreement] += 1
            if kinds[kernel.pattern, disagreement] <= most:
                show(shrink(kernel), out / f"{number}-shrunk.ptx", disagreement)
    click.echo(" " * 18 + "".join(f"{outcome:>11}" for outcome in OUTCOMES))
    for name, counts in (*sorted(outcomes.items()), ("all", sum(outcomes.values(), Counter()))):
        click.echo(f"{name:18}" + "".join(f"{counts[outcome]:11}" for outcome in OUTCOMES))
    click.echo(f"{time.process_time():.0f} s of CPU")
    raise SystemExit(bool(kinds))


def show(kernel, path, result):
    spelling = Spelling(kernel)
    text = f"// ptxgen verify {path} {spelling.options}\n// {result}\n{spelling.ptx}"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    click.echo(text)


if __name__ == "__main__":
    gc.set_threshold(50_000)  # the oracle's states are millions of tuples, with no cycles
    main()
