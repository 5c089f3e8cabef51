"""python -m benchmarks.speed [PART...] [--quick] [--model BUNDLE]"""

import typer

from benchmarks.speed.parts import main

if __name__ == "__main__":
    typer.run(main)
