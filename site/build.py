"""Builds the site into a static folder that works from any sub-path and offline."""

import argparse
import shutil
import sys
from pathlib import Path

from builder import ROOT, manual, notebooks, pages, runtime

from pyweb_tensor.cli._errors import ToolError

MARKER = ".pyweb-tensor-site"


def clear(out: Path) -> None:
    """Empty `out`, unless it holds files that an earlier build did not put there."""
    if out.exists():
        if not out.is_dir() or (any(out.iterdir()) and not (out / MARKER).exists()):
            raise ToolError(f"{out} exists and is not an earlier build. Choose another --out.")
        shutil.rmtree(out)
    out.mkdir(parents=True)
    (out / MARKER).touch()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "build/site", help="default: build/site")
    parser.add_argument(
        "--examples-only", action="store_true", help="only the three examples; needs no Node.js"
    )
    options = parser.parse_args()
    out = options.out.resolve()

    clear(out)
    wheel = runtime.build(out)
    if options.examples_only:
        pages.build_examples(out, wheel)
    else:
        pages.build_site(out, wheel)
        notebooks.build(out, wheel)
        manual.build(out)
        pages.add_redirects(out)
    print(f"Built {out}")


if __name__ == "__main__":
    try:
        main()
    except ToolError as error:
        sys.exit(f"Error: {error}")
