"""The demo's thief: a policy on standard input, its pruned copy on standard output.

It is a process of its own so that the demo does not hold torch beside the server's worker.
"""

import sys

from flare.core.attacks.weights import prune
from flare.core.policies.loading import read_policy
from flare.core.policies.native import write_native

if __name__ == "__main__":
    _stolen = read_policy(sys.stdin.buffer.read(), name="the stolen policy")
    sys.stdout.buffer.write(write_native(prune(_stolen, share=float(sys.argv[1]))))
