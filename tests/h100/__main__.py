"""Print the loops of programs compiled for an H100: `python -m tests.h100 lbfgs trees`."""

import argparse
import sys

from tests.h100.compiler import obstacle
from tests.h100.programs import CASES, compiled


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.h100", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="name", help=f"of {', '.join(CASES)}")
    parser.add_argument("--kernels", action="store_true", help="list each kernel too")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in CASES]:
        parser.error(f"no such program: {', '.join(unknown)}")
    if reason := obstacle():
        sys.exit(reason)
    for name in arguments.names or CASES:
        program = compiled(name)
        print(f"== {name}", *program.main.outline(arguments.kernels), sep="\n")
        if function := CASES[name].step:
            loop = program.loop_over(function)
            print(f"Step: {loop}  [{loop.operation.source}]")
        share = program.temporary_bytes / program.input_bytes
        print(f"Temporaries: {program.temporary_bytes / 1e6:.1f} MB, {share:.2f} of the inputs")
        print(f"TF32: {program.tf32_products}")
        print(f"Compare-and-swap: {program.compare_and_swaps}")
        print(f"Float atomics: {program.float_atomics}\n", flush=True)


if __name__ == "__main__":
    main()
